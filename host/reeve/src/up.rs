//! Starts the host, and runs it until a signal.

use crate::{
    api,
    config::{Config, TOKEN_VARIABLE},
    devices::{Devices, local::Daemon},
    host::{Host, random_hex},
    models::Models,
    plugins::{Plugins, keeping},
    scheduler, tasks,
    watchdog::{self, quarantine},
};
use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use reeve_core::slots::Slots;
use reeve_daemon::private_file;
use reeve_store::{Db, SledStore, Waker};
use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Mutex, atomic::Ordering},
    time::Duration,
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc::{self, UnboundedReceiver},
};
use url::Url;

const SHORTEST_TOKEN: usize = 16;
/// A service that is down must not keep the host from starting.
const CHANNEL_START: Duration = Duration::from_secs(5);

pub async fn run(config: Config) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut started = None;
    let served = tokio::select! {
        served = serve(config, &mut started) => served,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    // Work in flight needs no farewell: the next start resumes it from the store.
    if let Some(Started { host, daemon }) = started {
        let _ = std::fs::remove_file(host.config.address_file());
        if let Some(daemon) = daemon {
            daemon.stop().await;
        }
        host.devices.checkpoints.write().await?;
    }
    served
}

struct Started {
    host: Arc<Host>,
    daemon: Option<Daemon>,
}

async fn serve(config: Config, started: &mut Option<Started>) -> Result<()> {
    let (host, wakes) = assemble(config).await?;
    let config = &host.config;
    let token = api_token(config)?;
    let listener = TcpListener::bind(config.listen).await.map_err(|error| {
        config.file.error_at(
            &["listen"],
            format!("cannot listen on {}: {error}; choose another port", config.listen),
        )
    })?;
    let url = own_url(listener.local_addr()?)?;
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let server = tokio::spawn(axum::serve(listener, api::routes(host.clone(), &token)).into_future());
    let Started { daemon, .. } = started.insert(Started { host: host.clone(), daemon: None });

    let plugins = host.plugins();
    let channels =
        futures_util::future::join_all(plugins.channels.values().map(|channel| channel.open(&host)));
    drop(plugins);
    if let Some(policy) = &config.policy {
        *daemon = Some(Daemon::start(&host, policy, &url).await?);
    }
    let _ = tokio::time::timeout(CHANNEL_START, channels).await;

    while let Err(error) = tasks::resume_all(&host).await {
        ensure!(quarantine::mend(&host, None, &error).await?, error);
    }
    host.db.busy_queues().await?.into_iter().for_each(|queue| host.wake(queue));
    let scheduler = tokio::spawn(scheduler::run(host.clone(), wakes));
    host.ready.store(true, Ordering::Relaxed);
    private_file::write(&config.address_file(), url.as_str().as_bytes())?;
    greet(&host, &url);

    let supervising = async {
        match daemon.as_mut().zip(config.policy.as_ref()) {
            Some((daemon, policy)) => daemon.supervise(&host, policy, &url).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        ended = server => ended?.context("the server ended"),
        ended = scheduler => ended.context("the scheduler ended"),
        ended = tokio::spawn(watchdog::run(host.clone())) => ended.context("the Watchdog ended"),
        ended = tokio::spawn(keeping::run(host.clone())) => ended.context("the plugins' upkeep ended"),
        () = supervising => Ok(()),
        ended = tokio::spawn(crate::memory::keep_up(host.clone())) => ended.context("the memory's upkeep ended"),
        () = host.devices.checkpoints.keep_writing(&host) => Ok(()),
    }
}

pub async fn assemble(config: Config) -> Result<(Arc<Host>, UnboundedReceiver<String>)> {
    let models = Models::new(&config)?;
    let (wakes, woken) = mpsc::unbounded_channel();
    let waker = wakes.clone();
    let db = open_store(&config, Box::new(move |queue| drop(waker.send(queue.to_owned())))).await?;
    let config = Arc::new(config);
    let host = Host {
        plugins: Mutex::new(Arc::new(Plugins::load(&db, &config).await?)),
        swapping: Default::default(),
        devices: Devices::load(&config, &db).await?,
        slots: Mutex::new(Slots::new(config.tasks.parallel.get())),
        problems: Default::default(),
        consumers: Default::default(),
        watchdog: Default::default(),
        ledger: Default::default(),
        memory: Default::default(),
        ready: false.into(),
        models,
        db,
        wakes,
        config,
    };
    Ok((Arc::new(host), woken))
}

pub async fn open_store(config: &Config, waker: Waker) -> Result<Db> {
    let folder = &config.data_dir;
    private_file::create_dir(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let store = Arc::new(SledStore::open(&folder.join("store"))?);
    // Left by a host that was killed. The store's lock shows that none is running.
    let _ = std::fs::remove_file(config.address_file());
    Ok(Db::open(store, random_hex()?, waker).await?)
}

fn api_token(config: &Config) -> Result<String> {
    let is_given = std::env::var_os(TOKEN_VARIABLE).is_some();
    if !is_given && !config.token_file().exists() {
        private_file::write(&config.token_file(), (random_hex()? + &random_hex()?).as_bytes())?;
    }
    let token = config.api_token()?;
    if token.len() < SHORTEST_TOKEN {
        let place = if is_given { TOKEN_VARIABLE.into() } else { config.token_file().display().to_string() };
        let advice = format!(
            "the API token in {place} must have at least {SHORTEST_TOKEN} characters before other machines can \
             reach this host; without one, Reeve makes its own"
        );
        ensure!(config.listen.ip().is_loopback() && !token.is_empty(), advice);
        tracing::warn!("{advice}");
    }
    Ok(token)
}

/// How a process on this machine reaches the listener.
fn own_url(mut address: SocketAddr) -> Result<Url> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok(format!("http://{address}").parse()?)
}

fn greet(host: &Host, url: &Url) {
    let (router, worker) = (host.models.router.name(), host.models.worker.name());
    let mut lines = vec![
        format!("Reeve is up at {url}, from {}.", host.config.file.path().display()),
        format!("  Models: {router} routes, {worker} works."),
    ];
    for offer in host.devices.offers().iter().filter(|offer| offer.online) {
        let described = &offer.description;
        let names: Vec<_> = described.workspaces.iter().map(|workspace| workspace.name.as_str()).collect();
        let sandbox = described.sandbox_fault.as_ref().unwrap_or(&described.sandbox);
        lines.push(format!("  Workspaces: {}. Sandbox: {sandbox}", names.join(", ")));
    }
    let plugins = host.plugins();
    let hooks = plugins.channels.values().filter(|channel| channel.verifier.is_some());
    lines.extend(hooks.map(|channel| format!("  Webhook: {url}hooks/{}", channel.name)));
    lines.push("Talk to it from another terminal, with `reeve chat`.".into());
    crate::cli::say(lines.join("\n"));
}
