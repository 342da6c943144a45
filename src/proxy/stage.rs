//! Makes a tower layer of an `async fn` that takes a request and the rest of the stack.

use std::task::{Context, Poll};

use tower::layer::layer_fn;
use tower::{Layer, Service};

use super::call::Reply;
use super::refusal::Refusal;

/// The rest of the stack, as a stage sees it.
///
/// A stage is always ready: load is bounded by budgets and by the limit on buffers.
pub(super) trait Next<In>: Service<In, Response = Reply, Error = Refusal, Future: Send> + Send {}

impl<In, S: Service<In, Response = Reply, Error = Refusal, Future: Send> + Send> Next<In> for S {}

pub(super) fn stage<F: Copy, S>(handle: F) -> impl Layer<S, Service = Stage<F, S>> {
    layer_fn(move |next| Stage { handle, next })
}

#[derive(Clone)]
pub(super) struct Stage<F, S> {
    handle: F,
    next: S,
}

impl<F, S, In, Out, Error, Answer> Service<In> for Stage<F, S>
where
    F: Fn(In, S) -> Answer,
    S: Clone,
    Answer: Future<Output = Result<Out, Error>>,
{
    type Response = Out;
    type Error = Error;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: In) -> Answer {
        (self.handle)(request, self.next.clone())
    }
}
