//! The `Link` header (RFC 8288).
//!
//! A missed `next` link would pass for the end of a list, so a header that does not parse is an
//! error and never "no links".

use std::ops::Range;

/// One link of a header line.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Link<'a> {
    pub(crate) target: &'a str,
    /// Where `target` stands in the line.
    pub(crate) span: Range<usize>,
    parameters: Vec<(&'a str, &'a str)>,
}

impl<'a> Link<'a> {
    /// Of a repeated parameter the first counts (section 3.3).
    pub(super) fn parameter(&self, wanted: &str) -> Option<&'a str> {
        self.parameters.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| *value)
    }

    pub(super) fn has_relation(&self, wanted: &str) -> bool {
        let mut relations = self.parameter("rel").unwrap_or_default().split_ascii_whitespace();
        // Some servers quote with apostrophes, and their clients accept it.
        relations.any(|relation| relation.trim_matches('\'').eq_ignore_ascii_case(wanted))
    }
}

/// The links of one header line, or `None` if it is malformed.
pub(crate) fn parse(line: &[u8]) -> Option<Vec<Link<'_>>> {
    const BLANK: [char; 2] = [' ', '\t'];
    let line = str::from_utf8(line).ok()?;
    let mut links = Vec::new();
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        if rest.is_empty() {
            return Some(links);
        }
        let start = line.len() - rest.len() + 1;
        let inner = rest.strip_prefix('<')?;
        let (target, after) = inner.split_at(memchr::memchr2(b'<', b'>', inner.as_bytes())?);
        let mut parameters = Vec::new();
        rest = after.strip_prefix('>')?.trim_start_matches(BLANK);
        while let Some(parameter) = rest.strip_prefix(';') {
            let (name, after) = parameter.split_at(parameter.find(['=', ';', ',']).unwrap_or(parameter.len()));
            let (value, after) = match after.strip_prefix('=') {
                Some(value) => split_value(value.trim_start_matches(BLANK))?,
                None => ("", after),
            };
            if name.contains(['<', '"']) {
                return None;
            }
            parameters.push((name.trim_matches(BLANK), value));
            rest = after.trim_start_matches(BLANK);
        }
        if !rest.is_empty() && !rest.starts_with(',') {
            return None;
        }
        links.push(Link { target, span: start..start + target.len(), parameters });
    }
}

/// Whatever stands between angle brackets, and where.
pub(crate) fn bracketed(line: &[u8]) -> impl Iterator<Item = (Range<usize>, &str)> {
    memchr::memchr_iter(b'<', line).filter_map(|open| {
        let length = memchr::memchr2(b'<', b'>', &line[open + 1..]).filter(|length| line[open + 1 + length] == b'>')?;
        let span = open + 1..open + 1 + length;
        Some((span.clone(), str::from_utf8(&line[span]).ok()?))
    })
}

fn split_value(text: &str) -> Option<(&str, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([';', ',']).unwrap_or(text.len()));
        return (!value.contains(['<', '"'])).then_some((value.trim_end(), rest));
    };
    let mut escaped = false;
    let end = quoted.find(|character| {
        let ends = character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        ends
    })?;
    Some((&quoted[..end], &quoted[end + 1..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn next(line: &str) -> Option<Vec<&str>> {
        Some(parse(line.as_bytes())?.iter().filter(|link| link.has_relation("next")).map(|link| link.target).collect())
    }

    #[test]
    fn finds_the_next_link_in_every_legal_spelling() {
        for line in [
            r#"</a?x=1,2;3>; rel="next""#,
            r#"</p>; rel="prev",</a?x=1,2;3>;rel=next"#,
            r#"</a?x=1,2;3> ; title="a, \"b\"; rel=prev" ; REL = "last NEXT""#,
            r#", </p>; title="</q>; rel=next", , </a?x=1,2;3>; crossorigin; rel=next; rel=prev;"#,
            "</a?x=1,2;3>; rel='next'",
        ] {
            assert_eq!(next(line).unwrap(), ["/a?x=1,2;3"], "{line}");
        }
        assert!(next(r#"</a>; rel="nextish"; rel=next"#).unwrap().is_empty());
    }

    #[test]
    fn a_malformed_line_is_not_an_absent_link() {
        for line in
            ["/a; rel=next", "</a; rel=next", r#"</a>; rel="next"#, "</a> rel=next", "</p>; rel=prev </a>; rel=next"]
        {
            assert_eq!(next(line), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn spans_name_the_targets(line in r#"(<[a/é,;]{0,3}>|[;,= "\\é]|rel){0,12}"#) {
            crate::paging::fuzz::check_link(line.as_bytes());
        }
    }
}
