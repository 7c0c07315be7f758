//! Wiring: what a serving node starts, and the order in which it stops.

use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::config::Config;
use crate::fair::Budget;
use crate::inbound::relay_events;
use crate::inbound::reports::ReportHandler;
use crate::inbound::submission::SubmissionHandler;
use crate::metrics::Metrics;
use crate::net::server_certificates::ServerCertificates;
use crate::net::{http_server, proxy};
use crate::queue::Queue;
use crate::routing::LiveRouting;
use crate::service::{Network, Service, cores, machine_name};
use crate::signers::Signers;
use crate::smtp::server::Server;
use crate::store::retention::Retention;
use crate::store::{Backend, Database, Folder, Store};
use crate::tasks::Tasks;
use crate::throttle::Throttle;
use crate::{accounts, api, certificates, dashboard, domains, routes, secret_key, sending, tracking, webhooks};

/// From the start of a shutdown, which may take 20 s. The first outlasts a webhook's timeout.
const FINISH_WORK: Duration = Duration::from_millis(15_500);
const FINISH_WRITING: Duration = Duration::from_millis(18_500);

/// Where the listeners are, with the ports that the system chose.
#[derive(Debug, Clone, Copy)]
pub struct Addresses {
    pub http: SocketAddr,
    pub https: Option<SocketAddr>,
    pub tracking: Option<SocketAddr>,
    pub inbound: SocketAddr,
    pub submission: SocketAddr,
    pub submission_tls: Option<SocketAddr>,
}

pub struct App {
    pub service: Arc<Service>,
    pub addresses: Addresses,
    pub tasks: Tasks,
    /// The writer and the lease, which outlast the other tasks.
    storage: Tasks,
    /// Cancelled when nothing more will be written.
    work_is_over: CancellationToken,
    _only_server: Option<File>,
}

impl App {
    /// Returns once every listener is up.
    pub async fn start(mut config: Config, clock: Clock) -> anyhow::Result<Self> {
        ensure!(
            config.has_certificates() || config.https_listen.or(config.submission_tls_listen).is_none(),
            "a listener with TLS needs a certificate; set SYNAPSEA_ACME_EMAIL, or SYNAPSEA_TLS_CERT and SYNAPSEA_TLS_KEY"
        );
        let (network, live_routing) = (Network::new(&config)?, LiveRouting::new(&config)?);
        let files = config.tls_cert.as_deref().zip(config.tls_key.as_deref());
        let certificates = ServerCertificates::new(&network.hostname, files)?;
        let tls = config.has_certificates().then(|| certificates.for_smtp()).transpose()?;

        let database = Database::open(&config.storage.location(), clock.clone()).await?;
        let only_server = database.folder.as_ref().map(Folder::lock_for_serving).transpose()?;
        let secret_key = secret_key::load(&config.storage, &database).await?;

        let http = listen(config.http_listen, "HTTP_LISTEN")?;
        let https = config.https_listen.map(|address| listen(address, "HTTPS_LISTEN")).transpose()?;
        let public = config.tracking_listen.map(|address| listen(address, "TRACKING_LISTEN")).transpose()?;
        let inbound = listen(config.inbound_listen, "INBOUND_LISTEN")?;
        let submission = listen(config.submission_listen, "SUBMISSION_LISTEN")?;
        let submission_tls = config.submission_tls_listen.map(|at| listen(at, "SUBMISSION_TLS_LISTEN")).transpose()?;
        let addresses = Addresses {
            http: http.local_addr()?,
            https: address_of(https.as_ref()),
            tracking: address_of(public.as_ref()),
            inbound: inbound.local_addr()?,
            submission: submission.local_addr()?,
            submission_tls: address_of(submission_tls.as_ref()),
        };
        if config.storage.dev {
            config.public_url.get_or_insert_with(|| local_url(addresses.http));
        }

        let keyring = database.unlock(config.storage.mode(), &secret_key).await?;
        let mail = Queue::new(sending::tuning(&config), clock.clone());
        let deliveries = Queue::new(webhooks::tuning(), clock.clone());
        let place = format!("{} {}", machine_name(), addresses.http);
        let (store, writer) = Store::open(database, keyring, place, mail, deliveries).await?;
        if config.storage.dev {
            accounts::keys::add_for_development(&store, config.dev_key.as_deref()).await?;
        }
        let (stop, work_is_over) = (CancellationToken::new(), CancellationToken::new());
        let mut storage = Tasks::default();
        // Everything waits for the writer, so it has a thread to itself and never queues behind a signature.
        storage.start_on_a_thread("the database's writes", writer.run(work_is_over.clone()));
        storage.start("the lease", store.clone().keep_up(work_is_over.clone()));
        let (metrics, key_rates) = (Metrics::default(), config.api_rate_limit.map(Throttle::new));
        let service = Arc::new(Service {
            config,
            clock,
            store: store.clone(),
            network,
            live_routing,
            signers: Signers::default(),
            certificates,
            templates: Default::default(),
            metrics,
            key_rates,
            processors: Budget::new(cores() + 1),
            stopping: stop.clone(),
        });

        let mut tasks = Tasks::default();
        if let Some(keeper) = certificates::Keeper::start(&service).await? {
            tasks.start_chore("certificates", &stop, keeper.run());
        }
        start_work(&mut tasks, &service).await;

        let (hostname, handler) = (service.network.hostname.clone(), ReportHandler::new(service.clone()));
        let server = Server { hostname, tls: tls.clone(), implicit_tls: false, trusted: Vec::new(), handler };
        tasks.start("reports", server.serve(inbound, stop.clone()));

        for (listener, implicit_tls) in [(Some(submission), false), (submission_tls, true)] {
            let Some(listener) = listener else { continue };
            let (hostname, handler) = (service.network.hostname.clone(), SubmissionHandler(service.clone()));
            let trusted = service.config.networks_for_plain_logins();
            let server = Server { hostname, tls: tls.clone(), implicit_tls, trusted, handler };
            tasks.start("submitted mail", server.serve(listener, stop.clone()));
        }

        let (links, visits) = tracking::start(service.clone());
        let for_everyone = links.merge(relay_events::router(service.clone()));
        if let Some(public) = public {
            let paths = tracking::confine_tracking_hosts(for_everyone.clone(), service.clone());
            tasks.start("tracking requests", http_server::serve(public, paths, None, stop.clone()));
        }
        let site = api::router(service.clone()).merge(for_everyone).merge(dashboard::router(service.clone()));
        let site = tracking::confine_tracking_hosts(site, service.clone());
        if let Some(https) = https {
            let site = site.clone().layer(axum::Extension(proxy::OverTls));
            tasks.start(
                "HTTPS requests",
                http_server::serve(https, site, Some(service.certificates.for_https()?), stop.clone()),
            );
        }
        tasks.start("HTTP requests", http_server::serve(http, site, None, stop.clone()));
        tasks.start("opens and clicks", visits);
        tasks.start_chore("held clicks", &stop, tracking::keep_releasing_clicks(service.clone()));
        Ok(Self { service, addresses, tasks, storage, work_is_over, _only_server: only_server })
    }

    /// Serves until `signal`, or until a task has ended. A node without one of them would look well and not be.
    pub async fn serve_until(&mut self, signal: impl Future<Output = ()>) -> anyhow::Result<()> {
        tokio::select! {
            () = signal => Ok(()),
            failure = self.tasks.failure() => Err(failure),
            failure = self.storage.failure() => Err(failure),
        }
    }

    /// Finishes what is in flight. What takes too long stays in the queue for the next start.
    pub async fn stop(mut self) -> anyhow::Result<()> {
        let began = Instant::now();
        self.service.stopping.cancel();
        self.tasks.finish(began + FINISH_WORK).await;
        self.work_is_over.cancel();
        ensure!(
            self.storage.finish(began + FINISH_WRITING).await,
            "the database did not take the last results, so their mail and webhooks will be sent again"
        );
        let store = &self.service.store;
        let close = async {
            if let Err(error) = store.leave().await {
                tracing::warn!(%error, "could not free this node's work; it will be taken over");
            }
            store.database.close().await;
            if let Some(folder) = &store.database.folder {
                folder.remove_stamp();
            }
        };
        let _ = timeout_at(began + FINISH_WRITING, close).await;
        Ok(())
    }
}

/// Both queues, and the chores.
async fn start_work(tasks: &mut Tasks, service: &Arc<Service>) {
    let (store, stop) = (&service.store, &service.stopping);
    let knows_all = service.network.rates.look_up(&service.network.transport).await;
    tasks.start("mail", store.mail.clone().run(sending::MailWorker::new(service.clone()), stop.clone()));
    tasks.start("webhooks", store.deliveries.clone().run(webhooks::WebhookWorker::new(service.clone()), stop.clone()));

    tasks.start_chore("routes", stop, routes::upkeep::keep_up(service.clone()));
    tasks.start_chore("alerts", stop, webhooks::alerts::keep_watching(service.clone()));
    tasks.start_chore("domain checks", stop, domains::keep_checking(service.clone()));
    tasks.start_chore("sending again", stop, sending::resend::keep_resending(service.clone()));
    tasks.start_chore("projects' rates", stop, accounts::review::keep_reviewing(service.clone()));
    let shared = service.clone();
    tasks.start_chore("provider limits", stop, async move {
        shared.network.rates.keep_looking_up(&shared.network.transport, &shared.clock, knows_all).await;
    });
    let shared = service.clone();
    tasks.start_chore("due times", stop, async move {
        shared.store.keep_due_times_in_reach(&shared.config.mail_retries, &shared.config.webhook_retries).await;
    });

    let shared = store.clone();
    tasks.start_chore("expiry", stop, async move { shared.keep_expiring().await });
    let shared = store.clone();
    tasks.start_chore("statistics", stop, async move { shared.keep_folding_stats().await });
    let shared = store.clone();
    tasks.start_chore("uses of keys", stop, async move { shared.keep_writing_key_uses().await });
    let shared = store.clone();
    tasks.start_chore("deleted projects", stop, async move { shared.keep_removing_projects().await });
    if store.database.backend == Backend::Sqlite {
        let shared = store.clone();
        tasks.start_chore("erasures", stop, async move { shared.keep_scrubbing().await });
    }
    let retention = Retention { history: service.config.retention, bodies: service.config.body_retention };
    tasks.start_chore("retention", stop, retention.enforce(store.database.clone()));
}

/// A runtime cannot end while the writer's thread runs.
impl Drop for App {
    fn drop(&mut self) {
        self.service.stopping.cancel();
        self.work_is_over.cancel();
    }
}

fn listen(address: SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    bind().with_context(|| format!("cannot listen on {address} (SYNAPSEA_{setting})"))
}

fn address_of(listener: Option<&TcpListener>) -> Option<SocketAddr> {
    listener?.local_addr().ok()
}

/// How this machine reaches one of its own HTTP listeners.
pub fn local_url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}
