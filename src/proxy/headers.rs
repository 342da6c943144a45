//! Which headers cross the proxy.

use http::header::{self, CONNECTION, CONTENT_LENGTH, ETAG, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::stamp;
use crate::text::items;

/// Removes what concerns one connection only (RFC 9110, section 7.6.1), and all that bears our name.
pub(super) fn strip(headers: &mut HeaderMap) {
    remove_listed(headers);
    remove_own(headers);
}

/// The same for headers from which the listed ones are gone.
pub(super) fn remove_own(headers: &mut HeaderMap) {
    // Where both frame a message, the length is not to be believed (RFC 9112, section 6.3).
    let chunked = headers.contains_key(TRANSFER_ENCODING);
    let stays_here = |name: &&HeaderName| is_for_a_proxy(name.as_str()) || (chunked && **name == CONTENT_LENGTH);
    for name in headers.keys().filter(stays_here).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    // A length that is repeated is passed on once (RFC 9110, section 8.6). hyper has checked that all agree.
    if let Some(length) = headers.get_mut(CONTENT_LENGTH)
        && let Some(comma) = memchr::memchr(b',', length.as_bytes())
        && let Ok(first) = HeaderValue::from_bytes(length.as_bytes()[..comma].trim_ascii())
    {
        *length = first;
    }
}

/// Removes the headers that `Connection` names, but for those that the proxy itself may have to read.
pub(super) fn remove_listed(headers: &mut HeaderMap) {
    let present = items(headers.get_all(CONNECTION))
        .filter_map(|word| headers.keys().find(|name| word.eq_ignore_ascii_case(name.as_str().as_bytes())));
    for name in present.filter(|name| !is_for_a_proxy(name.as_str())).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

fn is_for_a_proxy(name: &str) -> bool {
    matches!(name, "connection" | "keep-alive" | "te" | "transfer-encoding" | "upgrade" | "alt-svc" | "http2-settings")
        || name.starts_with("proxy-")
        || name.starts_with(stamp::PREFIX)
}

/// Whether the body is under a transfer coding besides `chunked`. The proxy offers none, and can neither read
/// such a body nor say what it is to the other side.
pub(super) fn has_foreign_coding(headers: &HeaderMap) -> bool {
    let mut lines = headers.get_all(TRANSFER_ENCODING).iter();
    lines.next().is_some_and(|line| !line.as_bytes().eq_ignore_ascii_case(b"chunked") || lines.next().is_some())
}

/// HTTP/2 sends each cookie as a field of its own, and HTTP/1.1 takes one line (RFC 9113, section 8.2.3).
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let Some(Ok(line)) = (cookies.len() > 1).then(|| HeaderValue::try_from(cookies.join(&b"; "[..]))) {
        headers.insert(header::COOKIE, line);
    }
}

/// Makes a response's headers agree with a body that was decoded and changed.
pub(super) fn describe_changed_body(headers: &mut HeaderMap) {
    let vouches_for_bytes = |name: &&HeaderName| {
        matches!(**name, header::CONTENT_LENGTH | header::CONTENT_ENCODING)
            || name
                .as_str()
                .split('-')
                .any(|word| matches!(word, "digest" | "md5" | "checksum" | "hash") || word.starts_with("crc"))
    };
    for name in headers.keys().filter(vouches_for_bytes).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    // A weak tag still serves `If-None-Match`, and no longer claims these very bytes.
    if let Some(tag) = headers.get_mut(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"))
        && let Ok(weak) = HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
}
