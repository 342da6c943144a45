//! A run as the entries of a key-value store.
//!
//! No entry grows with the length of a walk, and a step changes only those that its request and its
//! page name. Entries are in postcard's format, which goes by position: a change to any type that
//! they hold needs a new [`FORMAT`].

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::chain::Mark;
use super::index::Lead;
use super::spot::Spot;
use super::tracked::Batch;
use super::walk::Traversal;
use super::{Run, TraversalId};
use crate::paging::{Digest, LinkedPath};

pub(crate) const FORMAT: u32 = 1;

/// Sorted, a traversal comes before its parts, and batches come in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
enum Name {
    Account,
    Rights,
    Approvals,
    Writing,
    Query(Digest),
    Traversal(TraversalId, Part),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
enum Part {
    Head,
    Mark(Spot),
    Lead(Lead),
    Ids(u32),
    Targets(u32),
    /// How many ids it had.
    Archived,
    MovedSinceEnd,
}

/// A name and a value. An empty value says that there is no such entry.
pub(crate) type Entry = (Vec<u8>, Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[error("an entry cannot be read")]
pub(crate) struct Damaged;

impl Run {
    /// The entries that have changed since this was last asked.
    pub(crate) fn take_changes(&mut self) -> Vec<Entry> {
        let (mut names, mut entries) = (Vec::new(), Vec::new());
        self.drain(|name, batch| match batch {
            Some(batch) => entries.push((encode(&name), encode(&batch))),
            None => names.push(name),
        });
        names.sort_unstable();
        names.dedup();
        entries.extend(names.into_iter().map(|name| self.entry(name)));
        entries
    }

    /// In place of [`Self::take_changes`]: whether a token, a revocation or an approval has changed.
    pub(crate) fn take_change_of_rights(&mut self) -> bool {
        let mut changed = false;
        self.drain(|name, _| changed |= matches!(name, Name::Rights | Name::Approvals));
        changed
    }

    /// The entries without which a restart would allow too much.
    pub(crate) fn essentials(&self) -> Vec<Entry> {
        [Name::Account, Name::Rights, Name::Approvals].map(|name| self.entry(name)).into()
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        let mut entries = self.essentials();
        entries.extend(self.queries.keys().map(|query| self.entry(Name::Query(*query))));
        for (id, traversal) in self.traversals.iter() {
            let parts = [Part::Head].into_iter().chain(traversal.keyed_parts());
            entries.extend(parts.map(|part| self.entry(Name::Traversal(*id, part))));
            for (part, set) in [(Part::Ids(0), &traversal.ids), (Part::Targets(0), &traversal.targets)] {
                let has_members = !set.is_empty() && !set.is_only_counted();
                entries.extend(has_members.then(|| (encode(&Name::Traversal(*id, part)), encode(&set.whole()))));
            }
        }
        entries
    }

    /// Takes in what a store holds, in any order.
    pub(crate) fn restore(&mut self, entries: &[Entry]) -> Result<(), Damaged> {
        for (name, value) in sorted(entries)? {
            match name {
                Name::Account => self.account.restore(decode(value)?.unwrap_or_default()),
                Name::Rights => self.rights.restore(decode(value)?.unwrap_or_default()),
                Name::Approvals => self.approvals.restore(decode(value)?.unwrap_or_default()),
                Name::Writing => self.writing.restore(decode(value)?.unwrap_or_default()),
                Name::Query(query) => drop(match decode(value)? {
                    Some(record) => self.queries.restore().insert(query, record),
                    None => self.queries.restore().remove(&query),
                }),
                Name::Traversal(id, Part::Head) => self.restore_head(id, decode(value)?),
                Name::Traversal(id, part) => self.restore_part(id, part, value)?,
            }
        }
        Ok(())
    }

    /// For changes that a store turned down. Restoring its own entries under the same names then
    /// leaves no trace of them.
    pub(crate) fn undo(&mut self, changes: &[Entry]) -> Result<(), Damaged> {
        for (name, value) in sorted(changes)?.into_iter().rev() {
            if let Name::Traversal(id, part @ (Part::Ids(_) | Part::Targets(_))) = name
                && let Some((traversal, batch)) = self.traversals.restore().get_mut(&id).zip(decode(value)?)
            {
                if let Part::Ids(_) = part { &mut traversal.ids } else { &mut traversal.targets }.undo(&batch);
            }
        }
        Ok(())
    }

    /// Visits the name of all that was touched. Only a new batch comes with its value.
    fn drain(&mut self, mut visit: impl FnMut(Name, Option<Batch>)) {
        let values = [
            (Name::Account, self.account.take_touched()),
            (Name::Rights, self.rights.take_touched()),
            (Name::Approvals, self.approvals.take_touched()),
            (Name::Writing, self.writing.take_touched()),
        ];
        values.into_iter().filter(|(_, touched)| *touched).for_each(|(name, _)| visit(name, None));
        self.queries.take_touched().into_iter().for_each(|query| visit(Name::Query(query), None));
        for gone in std::mem::take(&mut self.forgotten) {
            let batches = (0..gone.ids.batches()).map(Part::Ids).chain((0..gone.targets.batches()).map(Part::Targets));
            gone.keyed_parts().chain(batches).for_each(|part| visit(Name::Traversal(gone.id, part), None));
        }
        for id in self.traversals.take_touched() {
            let mut visit = |part, batch| visit(Name::Traversal(id, part), batch);
            visit(Part::Head, None);
            let Some(traversal) = self.traversals.restore().get_mut(&id) else { continue };
            traversal.chain.marks.take_touched().into_iter().for_each(|position| visit(Part::Mark(position), None));
            traversal.leads.take_touched().into_iter().for_each(|lead| visit(Part::Lead(lead), None));
            if traversal.moved_since_end.take_touched() {
                visit(Part::MovedSinceEnd, None);
            }
            traversal.ids.take_fresh().for_each(|(number, batch)| visit(Part::Ids(number), Some(batch)));
            traversal.targets.take_fresh().for_each(|(number, batch)| visit(Part::Targets(number), Some(batch)));
        }
    }

    fn entry(&self, name: Name) -> Entry {
        let value = match name {
            Name::Account => Some(encode(&*self.account)),
            Name::Rights => Some(encode(&*self.rights)),
            Name::Approvals => Some(encode(&*self.approvals)),
            Name::Writing => Some(encode(&*self.writing)),
            Name::Query(query) => self.queries.get(&query).map(encode),
            Name::Traversal(id, part) => self.traversals.get(&id).and_then(|traversal| match part {
                Part::Head => Some(encode(traversal)),
                Part::Mark(position) => traversal.chain.marks.get(&position).map(encode),
                Part::Lead(lead) => traversal.leads.get(&lead).map(encode),
                Part::Archived => Some(encode(&traversal.ids.len())),
                Part::MovedSinceEnd => traversal.moved_since_end.then(|| encode(&true)),
                // By name, a batch is only ever deleted.
                Part::Ids(_) | Part::Targets(_) => None,
            }),
        };
        (encode(&name), value.unwrap_or_default())
    }

    fn restore_head(&mut self, id: TraversalId, head: Option<Box<Traversal>>) {
        let old = self.traversals.restore().remove(&id);
        old.iter().for_each(|old| _ = self.expiry.remove(&(old.kept_until, id)));
        let Some(mut head) = head else { return old.into_iter().for_each(|old| self.index.remove(&old)) };
        if let Some(old) = old {
            (head.chain.marks, head.leads, head.ids, head.targets) = (old.chain.marks, old.leads, old.ids, old.targets);
            head.moved_since_end = old.moved_since_end;
        }
        self.expiry.insert((head.kept_until, id));
        self.traversals.restore().insert(id, head);
    }

    fn restore_part(&mut self, id: TraversalId, part: Part, value: &[u8]) -> Result<(), Damaged> {
        let Some(traversal) = self.traversals.restore().get_mut(&id) else { return Ok(()) };
        match part {
            Part::Mark(position) => {
                let (marks, new) = (traversal.chain.marks.restore(), decode::<Mark>(value)?);
                if marks.remove(&position).is_some_and(|old| old.issued) {
                    self.index.remove_position(position);
                }
                if new.is_some_and(|new| new.issued) {
                    self.index.add_position(position);
                }
                marks.extend(new.map(|new| (position, new)));
            }
            Part::Lead(lead) => {
                if traversal.leads.restore().remove(&lead).is_some() {
                    self.index.remove_lead(id, lead);
                }
                if let Some(path) = decode::<Option<LinkedPath>>(value)? {
                    self.index.add_lead(id, lead, path.as_ref());
                    traversal.leads.restore().insert(lead, path);
                }
            }
            Part::Ids(number) => decode(value)?.into_iter().for_each(|batch| traversal.ids.restore(number, &batch)),
            Part::Targets(number) => {
                decode(value)?.into_iter().for_each(|batch| traversal.targets.restore(number, &batch));
            }
            Part::Archived => decode(value)?.into_iter().for_each(|count| traversal.ids.keep_only_count(count)),
            Part::MovedSinceEnd => traversal.moved_since_end.restore(decode(value)?.unwrap_or_default()),
            Part::Head => {}
        }
        Ok(())
    }
}

impl Traversal {
    fn keyed_parts(&self) -> impl Iterator<Item = Part> {
        let (marks, leads) = (self.chain.marks.keys().copied(), self.leads.keys().copied());
        let flags = [self.is_archived().then_some(Part::Archived), self.moved_since_end.then_some(Part::MovedSinceEnd)];
        marks.map(Part::Mark).chain(leads.map(Part::Lead)).chain(flags.into_iter().flatten())
    }
}

fn sorted(entries: &[Entry]) -> Result<Vec<(Name, &[u8])>, Damaged> {
    let named = entries.iter().map(|(name, value)| Ok((decode(name)?.ok_or(Damaged)?, &value[..])));
    let mut named = named.collect::<Result<Vec<_>, _>>()?;
    named.sort_unstable_by_key(|(name, _)| *name);
    Ok(named)
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    #[expect(clippy::expect_used, reason = "it fails only for a sequence of unknown length, which no entry has")]
    postcard::to_stdvec(value).expect("an entry")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<T>, Damaged> {
    (!bytes.is_empty()).then(|| postcard::from_bytes(bytes).map_err(|_| Damaged)).transpose()
}
