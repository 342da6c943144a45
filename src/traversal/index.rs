//! What has been issued to a run, for requests that their own query cannot place.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use smallvec::SmallVec;

use super::walk::Traversal;
use super::{Map, TraversalId};
use crate::paging::{Digest, IssuedLink, LinkedPath, Position};

#[derive(Debug, Default)]
pub(super) struct Index {
    /// How many traversals were given each cursor.
    cursors: Map<Digest, (u32, ())>,
    /// The traversals that were given each link whose path or filters are not their own.
    links: Map<Digest, SmallVec<[TraversalId; 1]>>,
    /// How many traversals know each path that only the traffic shows to be a list's.
    paths: Map<Digest, (u32, LinkedPath)>,
    /// Each traversal's entries in `links` and in `paths`.
    owned: Map<TraversalId, (Vec<Digest>, Vec<Digest>)>,
}

impl Index {
    /// The position that such a link has in the traversal that was given it.
    pub(super) fn position(in_link: Position, link: Digest) -> Position {
        if let Position::Number(_) = in_link { in_link } else { Position::Cursor(link) }
    }

    pub(super) fn add_position(&mut self, position: Position) {
        if let Position::Cursor(cursor) = position {
            self.cursors.entry(cursor).or_default().0 += 1;
        }
    }

    pub(super) fn add_link(&mut self, traversal: TraversalId, link: &IssuedLink) {
        let holders = self.links.entry(link.key).or_default();
        if !holders.contains(&traversal) {
            holders.push(traversal);
            self.owned.entry(traversal).or_default().0.push(link.key);
        }
    }

    pub(super) fn add_path(&mut self, traversal: TraversalId, linked: &LinkedPath) {
        let owned = &mut self.owned.entry(traversal).or_default().1;
        // A walk keeps to one or two paths, or never comes back to one.
        if !owned.iter().rev().take(2).any(|path| *path == linked.path) {
            owned.push(linked.path);
            self.paths.entry(linked.path).or_insert_with(|| (0, linked.clone())).0 += 1;
        }
    }

    pub(super) fn has_cursor(&self, cursor: Digest) -> bool {
        self.cursors.contains_key(&cursor)
    }

    pub(super) fn holders(&self, link: Digest) -> &[TraversalId] {
        self.links.get(&link).map_or(&[], |holders| holders)
    }

    pub(super) fn linked_path(&self, path: impl FnOnce() -> Digest) -> Option<LinkedPath> {
        if self.paths.is_empty() { None } else { self.paths.get(&path()).map(|(_, linked)| linked.clone()) }
    }

    pub(super) fn remove(&mut self, traversal: &Traversal) {
        for position in traversal.chain.issued() {
            if let Position::Cursor(cursor) = position {
                release(&mut self.cursors, cursor);
            }
        }
        let (links, paths) = self.owned.remove(&traversal.id).unwrap_or_default();
        paths.into_iter().for_each(|path| release(&mut self.paths, path));
        for link in links {
            if let Entry::Occupied(mut holders) = self.links.entry(link) {
                holders.get_mut().retain(|holder| *holder != traversal.id);
                if holders.get().is_empty() {
                    holders.remove();
                }
            }
        }
    }
}

fn release<K: Eq + Hash, V>(counted: &mut Map<K, (u32, V)>, key: K) {
    if let Entry::Occupied(mut entry) = counted.entry(key) {
        entry.get_mut().0 -= 1;
        if entry.get().0 == 0 {
            entry.remove();
        }
    }
}
