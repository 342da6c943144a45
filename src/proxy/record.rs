//! Writes the `request` line. A call that cannot be put on record is not made.

use super::call::{Call, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::audit::Event;
use crate::paging::Position;

pub(super) async fn record(call: Box<Call>, next: Next<Box<Call>>) -> Result<Reply, Refusal> {
    write(&call).map_err(|_| Fault::JOURNAL)?;
    next.run(call).await
}

fn write(call: &Call) -> std::io::Result<()> {
    let about = call.known.about.lock().clone().unwrap_or_default();
    let list = call.lists.iter().find(|list| list.place.is_some());
    let ((traversal, page), ask) = (list.and_then(|list| list.place).unzip(), list.map(|list| list.wish.ask));
    let cursor = ask.and_then(|ask| if let Position::Cursor(cursor) = ask.position { Some(cursor) } else { None });
    call.known.proxy.journal.append(&Event::Request {
        call: call.known.describe(Some(&about.upstream), &about.scope),
        write: !call.is_read,
        traversal,
        page,
        page_size: ask.and_then(|ask| ask.size),
        cursor,
    })?;
    call.known.recorded.get_or_init(|| ());
    Ok(())
}
