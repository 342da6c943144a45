//! Plain signs that a list goes on, looked for wherever its rule does not look.
//!
//! A rule that reads `nextCursor` from an API that sends `next_cursor` finds "the end" on every
//! page. These signs keep such a slip from becoming a false "complete".

use http::header::LINK;

use super::json::{Kind, Node};
use super::response::Response;
use super::rule::Rule;
use super::scope::letters;
use super::selector::{InResponse, Value};

/// Paging metadata sits near the top of a body.
const DEEPEST: usize = 6;

/// Names, in lower case and without punctuation, that mean "more" when true.
pub(crate) const FLAGS: &[&str] = &[
    "hasmore",
    "hasmoreitems",
    "hasmorepages",
    "hasmoreresults",
    "hasnext",
    "hasnextpage",
    "istruncated",
    "more",
    "moreavailable",
    "moreresults",
];

/// Names that mean "more" when filled.
pub(crate) const CONTINUATIONS: &[&str] = &[
    "continue",
    "lastevaluatedkey",
    "next",
    "nextcontinuationtoken",
    "nextcursor",
    "nextid",
    "nextkey",
    "nextlink",
    "nextmarker",
    "nextoffset",
    "nextpage",
    "nextpagecursor",
    "nextpageid",
    "nextpagetoken",
    "nextpageuri",
    "nextpageurl",
    "nextrecordsurl",
    "nexttoken",
    "nexturl",
    "odatanextlink",
];

/// Names that mean "more" when false.
pub(crate) const LAST_FLAGS: &[&str] = &["islast", "islastpage", "last", "lastpage"];

/// Names of cursors that many APIs leave set on the last page.
pub(crate) const LINGERING: &[&str] =
    &["after", "aftercursor", "continuationtoken", "cursor", "endcursor", "marker", "offset", "pagetoken", "scrollid"];

/// With `untried`, the rule's `next` has never found anything in this walk, so any cursor is a sign.
pub(super) fn show_more(rule: &Rule, response: &Response<'_>, untried: bool) -> bool {
    let mentioned: Vec<_> = rule.response_selectors().chain(&*rule.records).collect();
    let next_link = InResponse::Link("next".into(), None);
    let linked = !mentioned.iter().any(|at| matches!(at, InResponse::Link(relation, _) if relation == "next"))
        && match response.look(&next_link) {
            Ok(link) => link.is_some(),
            Err(_) => response
                .headers
                .get_all(LINK)
                .iter()
                .any(|line| memchr::memmem::find(line.as_bytes(), b"next").is_some()),
        };
    let in_header = response.headers.iter().any(|(name, value)| {
        let plain = name.as_str().strip_prefix("x-").unwrap_or(name.as_str());
        is_sign(&letters(plain.as_bytes()), &Value::Text(value.as_bytes().into()))
            && !mentioned.contains(&&InResponse::Header(name.clone()))
    });
    let pointers =
        mentioned.iter().filter_map(|at| if let InResponse::Body(pointer) = at { Some(pointer.steps()) } else { None });
    linked
        || in_header
        || response.body.is_some_and(|body| in_object(body, &pointers.collect::<Vec<_>>(), DEEPEST, untried))
}

/// `mentioned` holds what is left of each pointer that leads into `object`.
fn in_object(object: Node<'_>, mentioned: &[&[String]], depth: usize, untried: bool) -> bool {
    depth > 0
        && object.members().any(|(name, value)| {
            let steps = mentioned.iter().filter_map(|pointer| pointer.split_first());
            let below: Vec<_> = steps
                .filter(|(step, rest)| *step.as_bytes() == *name || (*step == "*" && !rest.is_empty()))
                .map(|(_, rest)| rest)
                .collect();
            if below.iter().any(|rest| rest.is_empty()) {
                return false;
            }
            let is_next =
                |link: Node<'_>| link.members().any(|(name, value)| *name == *b"rel" && *value.text() == *b"next");
            let has_next_link = below.is_empty() && name.ends_with(b"links") && value.elements().any(is_next);
            let plain = &*letters(&name);
            let is_cursor =
                untried && value.kind() == Kind::String && LINGERING.contains(&plain) && is_filled(&Value::Json(value));
            // A pair of `before` and `after` under `cursors` marks the page's own edges.
            let untried = untried && *name != *b"cursors";
            is_sign(plain, &Value::Json(value))
                || is_cursor
                || has_next_link
                || in_object(value, &below, depth - 1, untried)
        })
}

/// `name` is in lower case and without punctuation.
fn is_sign(name: &str, value: &Value<'_>) -> bool {
    let is = |word: &str| value.text().eq_ignore_ascii_case(word.as_bytes());
    (FLAGS.contains(&name) && (is("true") || is("1")))
        || (LAST_FLAGS.contains(&name) && is("false"))
        || (CONTINUATIONS.contains(&name) && is_filled(value))
}

fn is_filled(value: &Value<'_>) -> bool {
    match value {
        Value::Json(node) if node.kind() == Kind::Object => {
            node.members().any(|(_, inner)| is_filled(&Value::Json(inner)))
        }
        _ => !matches!(&*value.text(), b"" | b"null" | b"false" | b"0" | b"-1" | b"[]"),
    }
}
