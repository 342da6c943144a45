//! Secrets that someone has pasted into a policy. A diagnostic quotes the file, and ends up in CI logs.

use std::ops::Range;

/// Keys, or their endings, whose value is a secret if it is written out.
const KEYS: [&str; 9] =
    ["token", "secret", "credential", "password", "key", "authorization", "bearer", "value", "literal"];

/// Where `content` seems to hold one. It need not be valid TOML, and the ranges may overlap.
pub(super) fn secrets(content: &str) -> Vec<Range<usize>> {
    let start_of = |part: &str| part.as_ptr().addr() - content.as_ptr().addr();
    let after_keys = content.match_indices(['=', ':']).filter_map(|(at, _)| {
        let key = content[..at].trim_end_matches([' ', '\t', '"', '\'']).as_bytes();
        let is_named = KEYS
            .iter()
            .any(|name| key.len() >= name.len() && key[key.len() - name.len()..].eq_ignore_ascii_case(name.as_bytes()));
        let value = content[at + 1..].trim_start_matches([' ', '\t', '[']);
        let value = value
            .strip_prefix("\"\"\"")
            .or(value.strip_prefix("'''"))
            .map_or(value, str::trim_start)
            .trim_start_matches(['"', '\'']);
        value.split(['"', '\'', '\r', '\n']).next().filter(|value| is_named && !value.trim_start().starts_with('{'))
    });
    let logins = content
        .match_indices("://")
        .filter_map(|(at, _)| Some(content[at + 3..].split(['"', '\'', '\n']).next()?.rsplit_once('@')?.0));
    let random_words = content
        .split(|character: char| !character.is_ascii_alphanumeric() && !"-_+".contains(character))
        .filter(|word| looks_random(word));
    after_keys
        .chain(logins)
        .chain(random_words)
        .filter(|secret| !secret.is_empty())
        .map(|secret| start_of(secret)..start_of(secret) + secret.len())
        .collect()
}

/// Long, with digits among letters, and not the name of a variable.
fn looks_random(word: &str) -> bool {
    let mixed = |part: &str| {
        part.len() >= 8
            && part.contains(|c: char| c.is_ascii_digit())
            && part.contains(|c: char| c.is_ascii_lowercase())
    };
    word.len() >= 16 && word.split(['-', '_']).any(mixed)
}
