//! Finds the URL fields that a profile names, without visiting every member of a body.

use std::ops::Range;

use super::json::Document;
use super::{BaseUrl, Glob};

/// Where the strings stand that are absolute URLs at the base's host, under one of `names`.
pub(crate) fn find_urls(document: &Document<'_>, base: &BaseUrl, names: &[Glob]) -> Vec<Range<usize>> {
    let json = document.text();
    let string_at = |host: usize| {
        let scheme = json[..host].strip_suffix(b"://").or_else(|| json[..host].strip_suffix(br":\/\/"))?;
        let before = scheme.strip_suffix(b"s").unwrap_or(scheme).strip_suffix(b"\"http")?;
        let (name, url) = document.member_at(before.len())?;
        names.iter().any(|glob| glob.matches(name)).then(|| url.span())
    };
    memchr::memmem::find_iter(json, base.host()).filter_map(string_at).collect()
}
