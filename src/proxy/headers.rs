//! Which headers cross the proxy.

use http::header::{self, ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, ETAG, HOST, TE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

use super::stamp;
use crate::paging::coding::Coding;
use crate::text::items;

/// For an answer's headers and the stamps: hyper reads an answer into the map that its request was sent from.
const ROOM: usize = 20;

/// Removes what concerns one connection only (RFC 9110, section 7.6.1), and all that bears our name.
pub(super) fn strip(headers: &mut HeaderMap) {
    remove_listed(headers);
    remove_all(headers, stays_here(headers));
    keep_one_length(headers);
}

/// The headers of a request as its upstream gets them. The listed ones are gone already.
pub(super) fn forwarded(headers: &HeaderMap, holds_token: impl Fn(&HeaderName, &HeaderValue) -> bool) -> HeaderMap {
    let (mut passed, stays_here) = (HeaderMap::with_capacity(headers.len() + ROOM), stays_here(headers));
    for (name, value) in headers {
        if *name == TE && value == "trailers" {
            passed.insert(TE, value.clone());
        } else if !(matches!(*name, HOST | ACCEPT_ENCODING) || stays_here(name) || holds_token(name, value)) {
            passed.append(name, value.clone());
        }
    }
    keep_one_length(&mut passed);
    join_cookies(&mut passed);
    passed.insert(ACCEPT_ENCODING, Coding::offer(headers));
    passed
}

fn stays_here(headers: &HeaderMap) -> impl Fn(&HeaderName) -> bool + use<> {
    // Where both frame a message, the length is not to be believed (RFC 9112, section 6.3).
    let chunked = headers.contains_key(TRANSFER_ENCODING);
    move |name| is_for_a_proxy(name.as_str()) || (chunked && *name == CONTENT_LENGTH)
}

pub(super) fn remove_all(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    for name in headers.keys().filter(|name| unwanted(name)).cloned().collect::<SmallVec<[_; 2]>>() {
        headers.remove(name);
    }
}

/// A length that is repeated is passed on once (RFC 9110, section 8.6). hyper has checked that all agree.
fn keep_one_length(headers: &mut HeaderMap) {
    if let Some(length) = headers.get_mut(CONTENT_LENGTH)
        && let Some(comma) = length.as_bytes().iter().position(|&byte| byte == b',')
        && let Ok(first) = HeaderValue::from_bytes(length.as_bytes()[..comma].trim_ascii())
    {
        *length = first;
    }
}

/// Removes the headers that `Connection` names, but for those that the proxy itself may have to read.
pub(super) fn remove_listed(headers: &mut HeaderMap) {
    let words = items(headers.get_all(CONNECTION)).filter(|word| !word.eq_ignore_ascii_case(b"keep-alive"));
    let names: Vec<_> = words.filter_map(|word| HeaderName::from_bytes(word).ok()).collect();
    for name in names.iter().filter(|name| !is_for_a_proxy(name.as_str())) {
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
fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let Some(Ok(line)) = (cookies.len() > 1).then(|| HeaderValue::try_from(cookies.join(&b"; "[..]))) {
        headers.insert(header::COOKIE, line);
    }
}

/// Makes a response's headers agree with a body that was decoded and changed.
pub(super) fn describe_changed_body(headers: &mut HeaderMap) {
    let vouches_for_bytes = |name: &HeaderName| {
        matches!(*name, header::CONTENT_LENGTH | header::CONTENT_ENCODING)
            || name
                .as_str()
                .split('-')
                .any(|word| matches!(word, "digest" | "md5" | "checksum" | "hash") || word.starts_with("crc"))
    };
    remove_all(headers, vouches_for_bytes);
    // A weak tag still serves `If-None-Match`, and no longer claims these very bytes.
    if let Some(tag) = headers.get_mut(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"))
        && let Ok(weak) = HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
}
