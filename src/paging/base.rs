//! An upstream's base URL, and where a URL that the upstream sent stands with respect to it.

use std::fmt;
use std::str::FromStr;

use http::uri::{InvalidUri, PathAndQuery, Scheme, Uri};
use url::Url;

/// An origin and an optional base path.
#[derive(Clone, Debug)]
pub(crate) struct BaseUrl {
    url: Url,
    pub(crate) origin: Uri,
}

/// Where a URL leads.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Located {
    /// Under the base URL; this is what follows it, byte for byte.
    Inside(String),
    /// Anywhere else; this is the absolute URL.
    Outside(String),
}

impl BaseUrl {
    /// The upstream's URL for `target`, a path and query that follow the base.
    pub(crate) fn join(&self, target: &str) -> Result<Uri, http::Error> {
        let mut parts = self.origin.clone().into_parts();
        parts.path_and_query = Some(self.rooted(target)?);
        Ok(Uri::from_parts(parts)?)
    }

    /// The same without the origin.
    pub(crate) fn rooted(&self, target: &str) -> Result<PathAndQuery, InvalidUri> {
        let root = if self.path().is_empty() && !target.starts_with('/') { "/" } else { self.path() };
        [root, target].concat().try_into()
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.origin.scheme() == Some(&Scheme::HTTPS)
    }

    /// Without the brackets of an IPv6 address.
    pub(crate) fn host(&self) -> &str {
        self.origin.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// Whether an address is this one. Servers behind a TLS terminator get the scheme wrong in their
    /// links, and with it the default port.
    pub(crate) fn is_at(&self, host: &str, port: u16) -> bool {
        let same_port =
            self.url.port_or_known_default() == Some(port) || (self.url.port().is_none() && matches!(port, 80 | 443));
        same_port && host.trim_matches(['[', ']']).eq_ignore_ascii_case(self.host())
    }

    /// What follows the base path in `target`, if that is under it.
    pub(crate) fn rest_of<'t>(&self, target: &'t str) -> Option<&'t str> {
        target.strip_prefix(self.path()).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']))
    }

    pub(crate) fn path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    /// Resolves `reference`, found in the answer to `target`.
    pub(crate) fn locate(&self, reference: &str, target: &str) -> Located {
        let reference = reference.trim();
        let here = after_scheme(reference)
            .and_then(|rest| rest.strip_prefix(self.origin.authority()?.as_str()))
            .is_some_and(|rest| rest.starts_with('/'));
        if let Some(rest) = own_target(reference)
            .filter(|_| here && reference.starts_with("http"))
            .and_then(|target| self.rest_of(target))
        {
            return Located::Inside(rest.to_owned());
        }
        // A body can hold any number of absolute URLs, and the target can be long.
        let target = if is_absolute(reference) { "" } else { target };
        let resolved = self.url.join(&["/.", self.path(), target].concat()).and_then(|current| current.join(reference));
        let Ok(url) = resolved else { return Located::Outside(reference.to_owned()) };
        let here = matches!(url.scheme(), "http" | "https")
            && url.host_str().zip(url.port_or_known_default()).is_some_and(|(host, port)| self.is_at(host, port));
        // `Url` escapes some bytes afresh, so the reference's own spelling is used where it has one.
        let spelled = own_target(reference).unwrap_or(&url[url::Position::BeforePath..]);
        match self.rest_of(spelled) {
            Some(rest) if here => Located::Inside(rest.to_owned()),
            _ if is_absolute(reference) => Located::Outside(reference.to_owned()),
            _ => Located::Outside(url.into()),
        }
    }
}

/// Whether a reference names its own host.
pub(crate) fn is_absolute(reference: &str) -> bool {
    after_scheme(reference.trim_start()).is_some()
}

fn after_scheme(reference: &str) -> Option<&str> {
    ["https://", "http://", "//"].iter().find_map(|known| {
        let (start, rest) = reference.split_at_checked(known.len())?;
        start.eq_ignore_ascii_case(known).then_some(rest)
    })
}

/// The reference from its path on, if that needs neither resolving nor escaping.
fn own_target(reference: &str) -> Option<&str> {
    let from_path = |rest| str::get(rest, memchr::memchr3(b'/', b'?', b'#', rest.as_bytes())?..);
    let target = after_scheme(reference).map_or(Some(reference), from_path)?;
    let is_plain = |byte: u8| byte.is_ascii_graphic() & !matches!(byte, b'\\' | b'"' | b'<' | b'>' | b'`');
    let plain = target.bytes().fold(true, |plain, byte| plain & is_plain(byte));
    let path = &target[..memchr::memchr2(b'?', b'#', target.as_bytes()).unwrap_or(target.len())];
    (plain && path.starts_with('/') && super::Path::parse(path).is_some()).then_some(target)
}

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const CURE: &str = "write it like `https://api.example.com` or `https://example.com/api/v3`";
        let url = Url::parse(text).map_err(|error| format!("this is not a URL: {error}\n{CURE}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL holds a credential\nremove it, and name the secret in `credential`, or in `password` for `[outbound]`".into());
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(format!("the URL has a query or a fragment\n{CURE}"));
        }
        let scheme = match url.scheme() {
            "http" => Scheme::HTTP,
            "https" => Scheme::HTTPS,
            _ => return Err(format!("the URL does not start with `https://` or `http://`\n{CURE}")),
        };
        let origin = Uri::builder().scheme(scheme).authority(url.authority()).path_and_query("/").build();
        Ok(Self { origin: origin.map_err(|_| format!("the URL's host is not valid\n{CURE}"))?, url })
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(reference: &str) -> Located {
        "https://api.test/v3/".parse::<BaseUrl>().unwrap().locate(reference, "/a/items?page=1")
    }

    #[test]
    fn urls_under_the_base_keep_their_bytes() {
        for (reference, rest) in [
            ("https://api.test/v3/x?q='a'&f=a,b%2f", "/x?q='a'&f=a,b%2f"),
            ("http://API.test/v3/labels{/name}", "/labels{/name}"),
            ("https://api.test:443/v3", ""),
            ("//api.test/v3/x", "/x"),
            ("/v3/x?page=2", "/x?page=2"),
            ("?page=2", "/a/items?page=2"),
            ("../b/items?q=a b", "/b/items?q=a%20b"),
        ] {
            assert_eq!(locate(reference), Located::Inside(rest.into()), "{reference}");
        }
    }

    #[test]
    fn other_hosts_ports_and_paths_are_outside() {
        for url in [
            "https://api.test:8443/v3/x",
            "https://api.test.evil.test/v3/x",
            "https://api.test@evil.test/v3/x",
            "https://api.test/v30/x",
            "https://api.test/v3/../admin",
            "ftp://api.test/v3/x",
        ] {
            assert_eq!(locate(url), Located::Outside(url.into()));
        }
        assert_eq!(locate("/login"), Located::Outside("https://api.test/login".into()));
    }
}
