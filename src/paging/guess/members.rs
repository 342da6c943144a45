//! The members near the top of a body, which is where paging metadata sits.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::paging::json::{Kind, Node};
use crate::paging::scope::letters;
use crate::paging::selector::Pointer;

const DEEPEST: usize = 3;
/// An object with more members than this is data, and not an envelope.
const WIDEST: usize = 64;
/// A guess keeps the names that it uses, and writes them to the journal.
pub(super) const LONGEST_NAME: usize = 128;

type Steps<'a> = SmallVec<[Cow<'a, [u8]>; DEEPEST]>;

pub(super) struct Member<'a> {
    /// From the top of the body.
    pub(super) path: Steps<'a>,
    /// In lower case and without punctuation.
    pub(super) name: String,
    pub(super) node: Node<'a>,
}

impl<'a> Member<'a> {
    /// In the order of the text.
    pub(super) fn all(body: Node<'a>) -> Vec<Self> {
        Self::down_to::<DEEPEST>(body)
    }

    pub(super) fn down_to<const LEVELS: usize>(body: Node<'a>) -> Vec<Self> {
        let mut found = Vec::with_capacity(WIDEST);
        gather(body, &Steps::new(), &mut [WIDEST * WIDEST; LEVELS], &mut found);
        found
    }

    pub(super) fn is(&self, names: &[&str]) -> bool {
        names.contains(&&*self.name)
    }

    pub(super) fn pointer(&self) -> Pointer {
        Pointer::new(&self.path.iter().map(|step| String::from_utf8_lossy(step).into_owned()).collect::<Vec<_>>())
    }
}

/// Each level has its own `room`, so that data which comes first cannot crowd out what stands above it.
fn gather<'a>(object: Node<'a>, above: &Steps<'a>, room: &mut [usize], found: &mut Vec<Member<'a>>) {
    let Some((room, below)) = room.split_first_mut() else { return };
    for (name, node) in object.members().take(WIDEST.min(*room)).filter(|(name, _)| name.len() <= LONGEST_NAME) {
        *room -= 1;
        let (plain, mut path) = (letters(&name), above.clone());
        path.push(name);
        let inner = (node.kind() == Kind::Object).then(|| path.clone());
        found.push(Member { path, name: plain, node });
        if let Some(path) = inner {
            gather(node, &path, below, found);
        }
    }
}
