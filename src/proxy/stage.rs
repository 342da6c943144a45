//! Makes a tower layer of an `async fn` that takes a request and the rest of the stack.
//!
//! Each stage lends the request to the next, and so still has it when the answer comes.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower::layer::layer_fn;
use tower::{Layer, Service};

use super::call::Reply;
use super::refusal::Refusal;

/// A stack, or the rest of one as a stage sees it. It is built once, and lasts as long as the process.
///
/// Its type is erased at each stage, because a nested one doubles in size with every layer.
pub(super) struct Next<In: 'static, Out: 'static = Reply, Error: 'static = Refusal>(&'static Run<In, Out, Error>);

type Run<In, Out, Error> = dyn for<'r> Fn(&'r mut In) -> BoxFuture<'r, Result<Out, Error>> + Send + Sync;

/// Names the future of an `async fn`, which no bound on `AsyncFn` can require to be `Send`.
pub(super) trait Handler<'r, In: 'r, Rest, Outcome>:
    Fn(&'r mut In, Rest) -> Self::Answer + Copy + Send + Sync + 'static
{
    type Answer: Future<Output = Outcome> + Send + 'r;
}

impl<'r, In: 'r, Rest, F, Answer> Handler<'r, In, Rest, Answer::Output> for F
where
    F: Fn(&'r mut In, Rest) -> Answer + Copy + Send + Sync + 'static,
    Answer: Future + Send + 'r,
{
    type Answer = Answer;
}

pub(super) fn stage<In: 'static, Out: 'static, Error: 'static, Inner: 'static>(
    handle: impl for<'r> Handler<'r, In, Next<Inner>, Result<Out, Error>>,
) -> impl Layer<Next<Inner>, Service = Next<In, Out, Error>> {
    layer_fn(move |next| Next::new(move |request| boxed(|| handle(request, next))))
}

/// A stage that few requests need. The others pass it at no cost.
pub(super) fn stage_for<In: 'static>(
    applies: impl Fn(&In) -> bool + Copy + Send + Sync + 'static,
    handle: impl for<'r> Handler<'r, In, Next<In>, Result<Reply, Refusal>>,
) -> impl Layer<Next<In>, Service = Next<In>> {
    layer_fn(move |next: Next<In>| {
        Next::new(move |request| if applies(request) { boxed(|| handle(request, next)) } else { next.run(request) })
    })
}

/// Makes the future in its box. One that is moved there brings along all the room that it has not used yet.
pub(super) fn boxed<F>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::write(Box::new_uninit(), make()).into()
}

impl<In, Out, Error> Next<In, Out, Error> {
    pub(super) fn new(run: impl Fn(&mut In) -> BoxFuture<'_, Result<Out, Error>> + Send + Sync + 'static) -> Self {
        Self(Box::leak(Box::new(run)))
    }

    pub(super) fn run(self, request: &mut In) -> BoxFuture<'_, Result<Out, Error>> {
        self.0(request)
    }
}

impl<In, Out, Error> Clone for Next<In, Out, Error> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<In, Out, Error> Copy for Next<In, Out, Error> {}

/// Always ready: load is bounded by budgets and by the limit on buffers.
impl<'r, In, Out, Error> Service<&'r mut In> for Next<In, Out, Error> {
    type Response = Out;
    type Error = Error;
    type Future = BoxFuture<'r, Result<Out, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: &'r mut In) -> Self::Future {
        self.run(request)
    }
}
