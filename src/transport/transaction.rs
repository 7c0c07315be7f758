//! One message over one connection.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use synapsea_core::reply::Stage;
use synapsea_core::verdict::{Reason, Verdict};

use super::pool::PoolKey;
use super::{Content, Envelope, SmtpResult, Transport};
use crate::smtp::client::{Connection, SmtpError, Transaction};

/// A server that takes nothing for this long loses a message whose memory other mail waits for.
const STALL: Duration = Duration::from_secs(3);

impl Transport {
    /// Tries an idle connection. `None` calls for a new one: there was none, or it had gone stale.
    pub(super) async fn send_over_idle(
        &self,
        to: &PoolKey,
        envelope: Envelope<'_>,
        content: &impl Content,
    ) -> Option<SmtpResult> {
        let result = self.send_over(self.0.pool.take(to)?, to, envelope, content).await;
        // A server that is tired of a connection closes it, or refuses the next sender on it.
        (result.transmitted || result.withdrawn || matches!(result.stage, Some(Stage::Rcpt | Stage::Data)))
            .then_some(result)
    }

    pub(super) async fn send_over(
        &self,
        mut connection: Connection,
        to: &PoolKey,
        envelope: Envelope<'_>,
        content: &impl Content,
    ) -> SmtpResult {
        let recipient = envelope.recipient.on_the_wire();
        let is_ascii = envelope.sender.is_ascii() && recipient.is_ascii();
        if !is_ascii && !connection.offers.smtputf8 {
            self.0.pool.put(to, connection, false);
            let detail = format!("{} does not offer SMTPUTF8, which an address with non-ASCII letters needs", to.host);
            return SmtpResult::found(Verdict::Rejected, Reason::Smtputf8Unsupported, detail).at(Stage::Rcpt);
        }

        let written = self.transmit(&mut connection, envelope, &recipient, content).await;
        let transmitted = written.is_ok();
        let answer = match written {
            Ok(()) => {
                content.transmitted();
                connection.final_reply().await
            }
            Err(failure) => Err(failure),
        };
        let mut result = match answer {
            Ok(reply) => SmtpResult::answered(Stage::Data, &reply, &to.host),
            Err(SmtpError::Refused(stage, reply)) => SmtpResult::answered(stage, &reply, &to.host).at(stage),
            Err(failure) => return SmtpResult { transmitted, ..SmtpResult::failed(failure, &to.host) },
        };
        result.transmitted = transmitted;
        // The server insists on TLS, whose handshake has just failed; the next one may not.
        if result.judgement.reason == Some(Reason::Tls) && connection.offers.starttls {
            result.judgement.verdict = Verdict::Deferred;
        }
        self.0.pool.put(to, connection, matches!(result.stage, Some(Stage::Connect | Stage::Mail)));
        result
    }

    /// The message is in memory only during this call.
    async fn transmit(
        &self,
        connection: &mut Connection,
        envelope: Envelope<'_>,
        recipient: &str,
        content: &impl Content,
    ) -> Result<(), SmtpError> {
        let message = content.message().await.ok_or(SmtpError::Withdrawn)?;
        let has_moved = AtomicBool::new(false);
        let should_continue = || {
            has_moved.store(true, Ordering::Relaxed);
            content.should_continue()
        };
        let transaction = Transaction {
            sender: envelope.sender,
            recipient,
            report_as: envelope.report_as,
            message: message.as_ref(),
            should_continue: &should_continue,
        };
        let stall = async {
            loop {
                tokio::time::sleep(STALL).await;
                if !has_moved.swap(false, Ordering::Relaxed) && content.is_memory_wanted(&message) {
                    return io::Error::new(ErrorKind::TimedOut, "the server stalled while other mail was waiting");
                }
            }
        };
        tokio::select! {
            biased;
            written = connection.transmit(&transaction) => written,
            error = stall => Err(error.into()),
        }
    }
}
