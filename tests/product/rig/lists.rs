//! The shop's list of orders: rules for the ways it may page, and scripts that serve it.

use serde_json::{Value, json};

use super::{Answer, Call};

/// The list's path at the proxy.
pub(crate) const ORDERS: &str = "/shop/orders";

/// More pages or records than any budget allows.
pub(crate) const ENDLESS: u64 = 1 << 40;

/// Fits [`page`] and [`cursor_pages`]. It is the rule unless a test names another.
pub(crate) const BY_CURSOR: &str = "
    route = 'GET /orders'
    cursor = 'query:cursor'
    size = 'query:limit'
    records = 'body:/orders'
    id = '/id'
    next = 'body:/next_cursor'
    end = 'no_next'";

/// Fits [`numbered`].
pub(crate) const BY_PAGE: &str = "
    route = 'GET /orders'
    page = 'query:page'
    size = 'query:limit'
    records = 'body:/orders'
    id = '/id'
    end = { at = 'body:/has_more', is = false }";

/// Fits [`numbered`].
pub(crate) const BY_OFFSET: &str = "
    route = 'GET /orders'
    offset = 'query:offset'
    size = 'query:limit'
    records = 'body:/orders'
    id = '/id'
    end = { at = 'body:/has_more', is = false }";

/// Fits [`records`] with a `Link` header.
pub(crate) const BY_LINK: &str = "
    route = 'GET /orders'
    page = 'query:page'
    size = 'query:limit'
    records = 'body:/orders'
    id = '/id'
    next_url = 'link:next'
    end = 'no_next'";

/// [`ORDERS`] with a query string.
pub(crate) fn orders(query: &str) -> String {
    if query.is_empty() { ORDERS.to_owned() } else { format!("{ORDERS}?{query}") }
}

/// Orders with these ids, and nothing about what follows.
pub(crate) fn records(ids: impl IntoIterator<Item = u64>) -> Answer {
    Answer::json(json!({"orders": ids.into_iter().map(|id| json!({"id": id})).collect::<Vec<_>>()}))
}

/// Orders with these ids, and a cursor.
pub(crate) fn page(ids: impl IntoIterator<Item = u64>, next: impl Into<Value>) -> Answer {
    records(ids).with("next_cursor", next)
}

/// Orders with these ids, and a null cursor.
pub(crate) fn last_page(ids: impl IntoIterator<Item = u64>) -> Answer {
    page(ids, Value::Null)
}

/// One order, and more bytes than the sockets between proxy and agent can hold.
pub(crate) fn large(id: u64) -> Answer {
    records([id]).with("padding", "x".repeat(16 << 20))
}

/// Gives the answers one by one whatever is asked, and then the last one for ever.
pub(crate) fn in_turn(answers: impl IntoIterator<Item = Answer>) -> impl Fn(&Call) -> Answer {
    let answers = Vec::from_iter(answers);
    move |call| answers[call.index.min(answers.len() - 1)].clone()
}

/// So many pages of three orders. The cursor for page two is `to-2`.
pub(crate) fn cursor_pages(pages: u64) -> impl Fn(&Call) -> Answer {
    move |call| {
        let number = call.query("cursor").and_then(|cursor| cursor.strip_prefix("to-")?.parse().ok()).unwrap_or(1);
        page(number * 3 - 2..=number * 3, (number < pages).then(|| format!("to-{}", number + 1)))
    }
}

/// So many orders, by `page` or `offset`. A page has three unless `limit` says otherwise, and never over five.
pub(crate) fn numbered(total: u64) -> impl Fn(&Call) -> Answer {
    move |call| {
        let size = call.number("limit").unwrap_or(3).min(5);
        let start = call.number("offset").unwrap_or((call.number("page").unwrap_or(1) - 1) * size);
        records(start..total.min(start + size)).with("has_more", start + size < total)
    }
}
