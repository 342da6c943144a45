//! AWS Signature Version 4. The agent's client signed for the proxy's address, so the call is signed afresh.

use std::sync::Arc;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4::SigningParams;
use http::HeaderName;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use percent_encoding::{percent_decode_str, percent_encode};
use secrecy::ExposeSecret;

use super::Opener;
use super::secret::{Secret, Shape, Value};
use super::signer::{self, Outgoing, RESERVED, Unsigned};
use crate::clock;
use crate::paging::{BaseUrl, Parameter};
use crate::policy::{Aws, Mistake};

const PAYLOAD_HASH: HeaderName = HeaderName::from_static("x-amz-content-sha256");

pub(super) struct Sigv4 {
    access_key_id: Arc<Secret>,
    pub(super) session_token: Option<Arc<Secret>>,
    region: String,
    service: String,
    is_s3: bool,
    base: BaseUrl,
}

impl Sigv4 {
    pub(super) fn open(aws: &Aws, base: &BaseUrl, opener: &mut Opener<'_>) -> Result<Self, Mistake> {
        Ok(Self {
            access_key_id: opener.open(&aws.access_key_id, Shape::Line)?,
            session_token: aws.session_token.as_ref().map(|token| opener.open(token, Shape::Line)).transpose()?,
            region: aws.region.clone(),
            service: aws.service.clone(),
            is_s3: aws.is_s3(),
            base: base.clone(),
        })
    }

    /// S3 takes a hash that the client states, or none, so its uploads can flow.
    pub(super) fn needs_body(&self) -> bool {
        !self.is_s3
    }

    pub(super) fn version(&self) -> u32 {
        self.access_key_id.version().wrapping_add(self.session_token.as_ref().map_or(0, |token| token.version()))
    }

    /// Returns the session token that it sent.
    pub(super) fn sign(&self, secret: &str, call: &mut Outgoing<'_>) -> Result<Option<Value>, Unsigned> {
        const PRESIGNED: [&str; 7] =
            ["Algorithm", "Credential", "Date", "Expires", "SignedHeaders", "Signature", "Security-Token"];
        let presigned = |field: &Parameter<'_>| {
            field
                .name
                .strip_prefix(b"X-Amz-")
                .is_some_and(|name| PRESIGNED.iter().any(|known| known.as_bytes() == name))
        };
        *call.target = Parameter::remove(call.target, presigned).into_owned();
        for name in [AUTHORIZATION.as_str(), "x-amz-date", "x-amz-security-token"] {
            call.headers.remove(name);
        }

        let stated = call.headers.remove(PAYLOAD_HASH).and_then(|hash| hash.to_str().map(str::to_owned).ok());
        let mut settings = SigningSettings::default();
        // OpenSearch Serverless wants the header too.
        if !self.needs_body() || stated.is_some() || self.service == "aoss" {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        if !self.needs_body() {
            *call.target = with_canonical_path(call.target);
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        let body = match (stated, call.body) {
            (Some(hash), _) if hash.starts_with("STREAMING-AWS4-") => return Err(Unsigned::SignedChunks),
            (Some(hash), _) if !self.needs_body() => SignableBody::Precomputed(hash),
            (_, Some(bytes)) => SignableBody::Bytes(bytes),
            (_, None) => SignableBody::UnsignedPayload,
        };

        let (id, token) =
            (self.access_key_id.current()?, self.session_token.as_ref().map(|token| token.current()).transpose()?);
        let identity = Credentials::new(
            id.expose_secret(),
            secret,
            token.as_ref().map(|token| token.expose_secret().to_owned()),
            None,
            "policy",
        )
        .into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let params =
            params.time(clock::calendar().into()).settings(settings).build().map_err(|_| Unsigned::Unsignable)?.into();
        let url = self.base.join(call.target).map_err(|_| Unsigned::Unsignable)?.to_string();
        // The library escapes the query anew, and panics if that makes the URL too long.
        let escaped = url.len() + 2 * url.bytes().filter(|byte| !byte.is_ascii_alphanumeric()).count();
        (escaped < usize::from(u16::MAX)).then_some(()).ok_or(Unsigned::Unsignable)?;
        // Only what AWS requires is signed, since a proxy on the way may change other headers.
        let required = call
            .headers
            .iter()
            .filter(|(name, _)| name.as_str().starts_with("x-amz-") || *name == CONTENT_TYPE || *name == "content-md5");
        let headers = required.map(|(name, value)| {
            Ok((name.as_str(), str::from_utf8(value.as_bytes()).map_err(|_| Unsigned::Unsignable)?))
        });
        let headers = headers.collect::<Result<Vec<_>, Unsigned>>()?;
        let signed = SignableRequest::new(call.method.as_str(), url, headers.into_iter(), body)
            .and_then(|request| sign(request, &params));
        for header in signed.map_err(|_| Unsigned::Unsignable)?.into_parts().0.into_parts().0 {
            call.headers.insert(header.name(), signer::header("", header.value())?);
        }
        Ok(token)
    }
}

/// S3 checks a signature against its own spelling of the path. An SDK sends that one, and `curl` may not.
fn with_canonical_path(target: &str) -> String {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let respell = |segment| percent_encode(&percent_decode_str(segment).collect::<Vec<_>>(), RESERVED).to_string();
    path.split('/').map(respell).collect::<Vec<_>>().join("/") + query
}
