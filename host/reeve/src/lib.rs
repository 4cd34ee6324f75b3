//! The host: it drives the decisions of `reeve-core` with real stores, models, components and devices.

/// Runs `$body` in a transaction and commits, again for as long as another commit comes first.
macro_rules! transact {
    ($host:expr, |$txn:ident| $body:expr) => {
        loop {
            let mut transaction = $host.begin();
            let $txn = &mut transaction;
            let value = $body;
            match transaction.commit().await {
                Ok(()) => break value,
                Err(reeve_store::Error::Conflict) => {}
                Err(error) => return Err(error.into()),
            }
        }
    };
}

/// Unwraps an answer, or passes its refusal on to whoever is to be told. `?` is for the host's own failures.
macro_rules! told {
    ($answer:expr) => {
        match $answer {
            Ok(value) => value,
            Err(why) => return Ok(Err(why)),
        }
    };
}

mod access;
mod api;
mod approvals;
mod authoring;
mod backup;
mod benchmark;
mod budgets;
mod channels;
pub mod cli;
mod cluster;
mod config;
mod controls;
mod deferred;
mod demo;
mod devices;
mod enclosures;
pub mod eval;
mod filters;
mod history;
mod host;
mod ingest;
mod jobs;
mod keys;
mod loops;
pub mod memory;
mod models;
mod outbox;
mod packages;
mod panel;
mod places;
mod plugins;
mod pressure;
mod progress;
mod recall;
mod records;
mod router;
mod scheduler;
mod schedules;
mod scratch;
mod server;
#[cfg(test)]
mod simulation;
mod storage;
mod tasks;
mod telemetry;
pub mod timing;
mod tls;
mod up;
mod watchdog;
mod why;

/// Its cache is shared by all of a user's installations, so that each component is compiled once.
/// `spare` is the cache of a user who has no folder for that.
fn runtime(spare: &std::path::Path) -> anyhow::Result<reeve_runtime::Runtime> {
    #[cfg(test)]
    if simulation::is_running() {
        return Ok(simulation::runtime());
    }
    let shared = dirs::cache_dir().and_then(|folder| reeve_runtime::Runtime::new(&folder.join("reeve")).ok());
    let runtime = shared.map_or_else(|| reeve_runtime::Runtime::new(spare), Ok);
    anyhow::Context::context(runtime, "cannot set up the cache of compiled components")
}

/// It follows no redirect, since its requests carry secrets.
fn http_client(url: &url::Url) -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "the workspace builds with ring alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // Plain HTTP must work on a machine that has no root certificates, and must not pass a proxy.
    if url.scheme() == "http" { client.tls_certs_only([]).no_proxy() } else { client }
}

/// Whether what is sent there is safe from the network.
fn is_protected(url: &url::Url) -> bool {
    url.scheme() == "https" || packages::is_loopback(url)
}
