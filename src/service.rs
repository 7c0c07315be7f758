//! What every part of a serving node shares.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use synapsea_core::address::DomainName;
use synapsea_core::id::KeyId;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;

use crate::cache::{self, Cache};
use crate::clock::Clock;
use crate::config::Config;
use crate::fair::{Budget, Flow};
use crate::metrics::Metrics;
use crate::net::dns::Dns;
use crate::net::guard::Guard;
use crate::net::http_client::HttpClient;
use crate::net::server_certificates::ServerCertificates;
use crate::net::tls::Trust;
use crate::routing::{LiveRouting, Routing};
use crate::signers::Signers;
use crate::store::{Owner, Store};
use crate::template_cache::TemplateCache;
use crate::throttle::Throttle;
use crate::transport::{self, Rates, Site, Transport};

/// For this long a lookup still chooses a lane, and stands in while DNS is slow.
pub const SITE_MEMORY: Duration = Duration::from_mins(1);
const PROVIDER_MEMORY: Duration = Duration::from_mins(10);

pub struct Service {
    pub config: Config,
    pub clock: Clock,
    pub store: Arc<Store>,
    pub network: Network,
    pub live_routing: LiveRouting,
    pub signers: Signers,
    pub certificates: Arc<ServerCertificates>,
    pub templates: TemplateCache,
    pub metrics: Metrics,
    /// `API_RATE_LIMIT`, if it is set.
    pub key_rates: Option<Throttle<KeyId>>,
    /// For work that is too long for the async threads. More at once would only need more memory.
    pub processors: Budget,
    /// Cancelled when the shutdown begins: nothing new is started, and long polls end.
    pub stopping: CancellationToken,
}

impl Service {
    /// At most two seconds old, like the directory.
    pub fn routing(&self) -> Arc<Routing> {
        self.live_routing.current(|| self.store.directory().routing(), &self.config)
    }

    /// Does long work on a thread of its own, when it is the flow's turn.
    pub async fn compute<T: Send + 'static>(
        &self,
        flow: Flow,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let processor = self.processors.take(flow, 1).await;
        tokio::task::spawn_blocking(move || {
            let _in_use = processor;
            work()
        })
        .await
    }

    /// Waits until a job leased by `owner` may start. `false` if it never will on this node.
    pub async fn may_start(&self, owner: Owner) -> bool {
        tokio::select! {
            biased;
            may_start = self.store.may_start(owner) => may_start,
            () = self.stopping.cancelled() => false,
        }
    }

    /// Counts one request of a key. If it is one too many, says how long to wait.
    pub fn admit(&self, key: KeyId) -> Result<(), Duration> {
        let Some(rates) = &self.key_rates else { return Ok(()) };
        rates.admit(key, self.clock.now()).inspect_err(|_| self.metrics.rate_limited.inc())
    }
}

/// The network, as the settings shape it.
pub struct Network {
    /// Our own name in SMTP.
    pub hostname: String,
    pub dns: Dns,
    pub guard: Guard,
    pub http: HttpClient,
    /// For URLs in the settings, which no stranger has chosen.
    pub unguarded_http: HttpClient,
    pub transport: Transport,
    pub rates: Rates,
    /// The latest lookup of each recipient domain, and its time.
    pub sites: Cache<DomainName, (Arc<Site>, Instant)>,
    /// Who runs the mail of each domain that a routing rule has asked about.
    pub providers: Cache<DomainName, Arc<str>>,
}

impl Network {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let hostname = config.hostname.clone().unwrap_or_else(machine_name);
        let (dns, trust) = (Dns::new(&config.dns_servers)?, Trust::load(config.storage.extra_ca.as_deref())?);
        let mut allowed = config.allow_networks.clone();
        if config.storage.dev {
            allowed.extend(["127.0.0.0/8".parse::<IpNet>()?, "::1/128".parse()?]);
        }
        let guard = Guard::new(allowed);
        let settings = transport::Settings {
            hostname: hostname.clone(),
            mx_port: config.mx_port,
            mta_sts_port: config.mta_sts_port,
            source_ip: config.source_ip,
            use_ipv6: config.public_ips.iter().any(|ip| ip.is_ipv6()),
        };
        let (http, transport) = (HttpClient::new(&dns, &guard, &trust), Transport::new(settings, &dns, &guard, &trust));
        let rates = Rates::new(config.provider_limits.iter().map(|limit| (limit.provider.as_ref(), limit.rate)));
        let (sites, providers) = (cache::of_recent(10_000, SITE_MEMORY), cache::of_recent(50_000, PROVIDER_MEMORY));
        let anywhere = Guard::new(vec![Ipv4Net::default().into(), Ipv6Net::default().into()]);
        let unguarded_http = HttpClient::new(&dns, &anywhere, &trust);
        Ok(Self { hostname, dns, guard, http, unguarded_http, transport, rates, sites, providers })
    }
}

pub fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
