//! From a request to a position and a fingerprint, and from a response to the facts of a page.
//!
//! Nothing here does I/O or keeps state. What leaves this module holds no cursor and no id, only
//! their keyed fingerprints.

mod actions;
mod ask;
mod base;
pub(crate) mod coding;
mod condition;
mod digest;
mod format;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod graphql;
pub(crate) mod guess;
pub(crate) mod json;
pub(crate) mod link;
mod lists;
mod onward;
mod outcome;
mod page;
mod places;
mod request;
mod response;
mod route;
mod rule;
mod scope;
mod selector;
pub(crate) mod signs;
pub(crate) mod stray;
mod urls;
mod xml;

pub(crate) use actions::Intent;
pub(crate) use ask::{Ask, Listing, Position};
pub(crate) use base::{BaseUrl, Located, is_absolute};
pub(crate) use condition::Glob;
pub(crate) use digest::{Digest, Key};
pub(crate) use format::Format;
pub(crate) use graphql::Endpoint;
pub(crate) use lists::{Calls, Learned, LinkedPath, Listed, Lists, Understanding};
pub(crate) use onward::{Heading, Step};
#[cfg(test)]
pub(crate) use outcome::IssuedLink;
pub(crate) use outcome::{Continuation, Ending, Failure, Outcome, Page};
pub(crate) use page::{Extras, Reader};
pub(crate) use request::{Malformed, Parameter, Request, is_form};
pub(crate) use route::{Path, Route};
pub(crate) use rule::{Duplicates, Habits, Numbering, Rule};
pub(crate) use scope::{Scope, StoredScope, WITHHELD, letters};
pub(crate) use selector::Pointer;
pub(crate) use urls::find_urls;

/// The longest cursor that is read, in bytes.
const MAX_CURSOR: usize = 256 << 10;
