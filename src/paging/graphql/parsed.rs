//! Parses a query's text. A walk sends the same text for each page, so recent ones are kept.

use std::cell::RefCell;
use std::collections::VecDeque;

use apollo_parser::cst::CstNode;
use apollo_parser::{Parser, SyntaxKind, SyntaxTree};

use crate::paging::Malformed;

const MAX_TOKENS: usize = 100_000;
pub(super) const MAX_DEPTH: usize = 128;
const MAX_NAME: usize = 256;
/// On each thread.
const MOST_KEPT: usize = 16;
const LONGEST_KEPT: usize = 8 << 10;

thread_local! {
    /// The one that was parsed last comes first.
    static RECENT: RefCell<VecDeque<(Box<str>, SyntaxTree)>> = const { RefCell::new(VecDeque::new()) };
}

/// `None` if the text has a mistake.
pub(super) fn parsed(query: &str) -> Result<Option<SyntaxTree>, Malformed> {
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, tree)) = recent.iter().find(|(text, _)| **text == *query) {
            return Ok(Some(tree.clone()));
        }
        let tree = parse(query)?;
        if let Some(tree) = tree.as_ref().filter(|_| query.len() <= LONGEST_KEPT) {
            recent.truncate(MOST_KEPT - 1);
            recent.push_front((query.into(), tree.clone()));
        }
        Ok(tree)
    })
}

fn parse(query: &str) -> Result<Option<SyntaxTree>, Malformed> {
    let tree = Parser::new(query).token_limit(MAX_TOKENS).recursion_limit(MAX_DEPTH).parse();
    if tree.errors().any(apollo_parser::Error::is_limit) {
        return Err(Malformed::Graphql("is too long or too deeply nested"));
    }
    let mut tokens = tree.document().syntax().descendants_with_tokens().filter_map(|part| part.into_token());
    // The text rules most queries out sooner than their tokens do.
    if query.split_ascii_whitespace().any(|word| word.len() > MAX_NAME)
        && tokens.any(|token| token.kind() == SyntaxKind::IDENT && token.text().len() > MAX_NAME)
    {
        return Err(Malformed::Graphql("has a name that is too long"));
    }
    Ok(Some(tree).filter(|tree| tree.errors().len() == 0))
}
