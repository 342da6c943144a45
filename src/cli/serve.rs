//! `pagewarden serve`, and the runtime that it shares with `demo`.

use std::io;

use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use super::{Common, Outcome};
use crate::policy::Policy;
use crate::proxy::Server;

pub(super) fn run(common: &Common) -> Outcome {
    let policy = Policy::load(&common.policy)?;
    block_on(async {
        let stop = stop_signal()?;
        let names: Vec<_> = policy.upstreams.iter().map(|upstream| upstream.name.clone()).collect();
        let server = Server::bind(policy).await?;
        for address in server.addresses() {
            tracing::info!("listening on {address}");
        }
        for name in names {
            tracing::info!("base URL of {name}: {}/{name}", server.addresses()[0].origin());
        }
        server.run(stop).await;
        Ok(())
    })
}

pub(super) fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    // With one core, as a sidecar often has, handing tasks between threads is pure cost.
    let one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    let mut builder = if one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.enable_all().build()?.block_on(work)
}

/// Resolves on SIGTERM or SIGINT. Both are caught from this call on.
pub(super) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
