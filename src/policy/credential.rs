//! How an upstream wants to be told who calls.

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Uri};
use schemars::JsonSchema;
use serde::Deserialize;

use super::schema::TextOrNumber;
use super::secret::Identifier;
use super::{Origin, Source, Spanned, Text};
use crate::paging::BaseUrl;

#[derive(Clone, Debug)]
pub(crate) struct Credential {
    pub(crate) kind: Kind,
    pub(crate) secret: Source,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// A bearer token is this too.
    Header {
        name: HeaderName,
        prefix: String,
    },
    Query {
        name: String,
    },
    Basic {
        username: String,
    },
    Minted(Issuer),
    AwsSigv4(Aws),
}

/// Who exchanges the secret for a short-lived bearer token.
#[derive(Clone, Debug)]
pub(crate) struct Issuer {
    pub(crate) token_url: Uri,
    pub(crate) grant: Grant,
}

#[derive(Clone, Debug)]
pub(crate) enum Grant {
    ClientCredentials { client_id: String, scope: Option<String>, audience: Option<String>, client_auth: ClientAuth },
    GithubApp { app_id: String },
}

/// Where an OAuth2 client sends its id and secret (RFC 6749, section 2.3.1).
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClientAuth {
    #[default]
    Basic,
    Body,
}

#[derive(Clone, Debug)]
pub(crate) struct Aws {
    pub(crate) access_key_id: Source,
    pub(crate) session_token: Option<Source>,
    pub(crate) region: String,
    pub(crate) service: String,
}

impl Aws {
    /// Whether the service speaks S3's protocol, which `s3tables` and `s3vectors` do not.
    pub(crate) fn is_s3(&self) -> bool {
        matches!(&*self.service, "s3" | "s3-object-lambda" | "s3-outposts" | "s3express")
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = r#"a table, such as { kind = "bearer", secret = { env = "API_TOKEN" } }"#)]
pub(super) struct CredentialTable {
    kind: Spanned<KindName>,
    secret: Spanned<Origin>,
    name: Option<String>,
    prefix: Option<String>,
    username: Option<String>,
    token_url: Option<String>,
    client_id: Option<String>,
    scope: Option<String>,
    audience: Option<String>,
    client_auth: Option<ClientAuth>,
    access_key_id: Option<Spanned<Identifier>>,
    session_token: Option<Spanned<Origin>>,
    region: Option<String>,
    service: Option<String>,
    #[schemars(with = "Option<TextOrNumber>")]
    app_id: Option<toml::Value>,
    installation_id: Option<u64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum KindName {
    Bearer,
    Header,
    Query,
    Basic,
    Oauth2,
    AwsSigv4,
    GithubApp,
}

impl CredentialTable {
    pub(super) fn compile(mut self, base: &BaseUrl, text: &Text) -> Result<Credential, super::Mistake> {
        let kind = self.take_kind(base, text).and_then(|kind| match self.left_over() {
            Some(key) => {
                Err(format!("this kind of credential has no `{key}`\nremove it, or choose the kind that takes it"))
            }
            None => Ok(kind),
        });
        Ok(Credential {
            kind: kind.map_err(|message| text.mistake(self.kind.span(), &message))?,
            secret: Source::new(self.secret, text),
        })
    }

    /// Takes out the keys that the kind uses.
    fn take_kind(&mut self, base: &BaseUrl, text: &Text) -> Result<Kind, String> {
        macro_rules! needed {
            ($key:ident = $example:literal) => {
                self.$key.take().ok_or(concat!(
                    "this kind of credential needs `",
                    stringify!($key),
                    "`\nadd `",
                    stringify!($key),
                    " = ",
                    $example,
                    "`"
                ))?
            };
        }
        Ok(match self.kind.get_ref() {
            KindName::Bearer => Kind::Header { name: AUTHORIZATION, prefix: "Bearer ".into() },
            KindName::Header => {
                let (name, prefix) = (needed!(name = r#""X-Api-Key""#), self.prefix.take().unwrap_or_default());
                let name = name.parse().ok().filter(|_| HeaderValue::from_str(&prefix).is_ok());
                Kind::Header { name: name.ok_or("`name` and `prefix` do not make a header\nwrite them like `name = \"Authorization\", prefix = \"Token \"`")?, prefix }
            }
            KindName::Query => Kind::Query { name: needed!(name = r#""api_key""#) },
            KindName::Basic => match needed!(username = r#""NAME""#) {
                username if username.contains(':') => {
                    return Err("a `username` cannot hold a colon\nput the password in `secret`".into());
                }
                username => Kind::Basic { username },
            },
            KindName::Oauth2 => {
                let token_url = needed!(token_url = r#""https://login.example.com/token""#).parse::<Uri>().ok();
                let token_url = token_url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
                let grant = Grant::ClientCredentials {
                    client_id: needed!(client_id = r#""ID""#),
                    scope: self.scope.take(),
                    audience: self.audience.take(),
                    client_auth: self.client_auth.take().unwrap_or_default(),
                };
                Kind::Minted(Issuer {
                    token_url: token_url.ok_or("`token_url` is not a URL\nwrite it whole, from `https://` on")?,
                    grant,
                })
            }
            KindName::GithubApp => {
                let app_id = needed!(app_id = "12345");
                let app_id = app_id.as_str().map_or_else(|| app_id.to_string(), str::to_owned);
                let path = format!("/app/installations/{}/access_tokens", needed!(installation_id = "67890"));
                Kind::Minted(Issuer {
                    token_url: base.join(&path).map_err(|error| error.to_string())?,
                    grant: Grant::GithubApp { app_id },
                })
            }
            KindName::AwsSigv4 => {
                let id = needed!(access_key_id = r#"{ env = "AWS_ACCESS_KEY_ID" }"#);
                Kind::AwsSigv4(Aws {
                    access_key_id: Source::new(id.map(|id| id.0), text),
                    session_token: self.session_token.take().map(|token| Source::new(token, text)),
                    region: needed!(region = r#""us-east-1""#),
                    service: needed!(service = r#""s3""#),
                })
            }
        })
    }

    fn left_over(&self) -> Option<&'static str> {
        macro_rules! first_set {
            ($($key:ident),*) => { None$(.or(self.$key.as_ref().map(|_| stringify!($key))))* };
        }
        first_set!(
            name,
            prefix,
            username,
            token_url,
            client_id,
            scope,
            audience,
            client_auth,
            access_key_id,
            session_token,
            region,
            service,
            app_id,
            installation_id
        )
    }
}
