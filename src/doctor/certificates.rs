//! The certificates of our listeners, from files or from an authority.

use jiff::{SignedDuration, Timestamp};
use rustls::CertificateError;

use super::{Diagnosis, Topic};
use crate::certificates::own_names;
use crate::config::Config;
use crate::net::tls::{self, Examined};
use crate::store::certificates::CertificateState;

/// Automatic renewal comes well before this.
const RENEW_BY: SignedDuration = SignedDuration::from_hours(14 * 24);

pub fn all(config: &Config, hostname: &str, states: &[CertificateState]) -> Vec<Diagnosis> {
    let mut findings =
        Vec::from_iter((config.tls_cert.is_some() || config.acme_email.is_none()).then(|| of_files(config, hostname)));
    if config.acme_email.is_some() {
        findings.extend(states.iter().filter(|state| !state.is_tracking_host || state.failures > 0).map(ordered));
        if findings.is_empty() && own_names(config, hostname).is_empty() {
            let fix = "set SYNAPSEA_HOSTNAME to a name that points at this host, such as mail.example.com";
            findings.push(Topic("certificate").failure(format!("none can be ordered for {hostname}"), fix));
        } else if findings.is_empty() {
            findings.push(Topic("certificate").warning("none has been ordered yet", "`synapsea serve` does that"));
        }
    }
    findings
}

fn ordered(state: &CertificateState) -> Diagnosis {
    let (topic, name) = (Topic("certificate"), &state.name);
    let valid_until = state.expires_at.filter(|&end| Timestamp::now() < end);
    let standing = match valid_until {
        Some(end) => format!("the one for {name} is valid until {}", end.strftime("%F")),
        None => format!("there is no valid one for {name}"),
    };
    let Some(error) = &state.last_error else {
        return match valid_until {
            Some(_) => topic.fine(standing),
            None => topic.warning(standing, "`synapsea serve` orders it; run this again in a minute"),
        };
    };
    let seen = format!("{standing}, and its order has failed: {error}");
    let fix = format!(
        "port 443 of {name} must lead straight to SYNAPSEA_HTTPS_LISTEN; the next try is at {:.0}, or at a restart",
        state.due_at
    );
    if valid_until.is_some() || state.is_tracking_host { topic.warning(seen, fix) } else { topic.failure(seen, fix) }
}

fn of_files(config: &Config, hostname: &str) -> Diagnosis {
    let topic = Topic("certificate");
    let set = "set SYNAPSEA_TLS_CERT to the full chain and SYNAPSEA_TLS_KEY to its key, as PEM files";
    let Some((cert, key)) = config.tls_cert.as_ref().zip(config.tls_key.as_ref()) else {
        return if config.submission_listen.ip().is_loopback() {
            topic.fine("there is none, and SMTP submission on loopback needs none")
        } else {
            topic.warning(
                "there is none, so no other host can log in to submit mail over SMTP",
                format!("set SYNAPSEA_ACME_EMAIL, or {set}"),
            )
        };
    };
    let Examined { fault, expires } = match tls::examine(cert, key, hostname, config.storage.extra_ca.as_deref()) {
        Ok(examined) => examined,
        Err(error) => return topic.failure(format!("{error:#}"), set),
    };
    let (file, renew) =
        (cert.display(), format!("get a new one for {hostname}; the server reads it without a restart"));
    let until = expires.map(|time| format!(" until {}", time.strftime("%F"))).unwrap_or_default();
    match fault {
        None if expires.is_some_and(|time| Timestamp::now().duration_until(time) < RENEW_BY) => {
            topic.warning(format!("{file} is valid only{until}"), renew)
        }
        None => topic.fine(format!("{file} is valid for {hostname}{until}")),
        Some(rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => topic.warning(
            format!("{file} is not for {hostname}, so applications that connect by that name refuse it"),
            renew,
        ),
        Some(fault) => topic.failure(format!("{file}: {}", tls::explain(&fault).unwrap_or_default()), renew),
    }
}
