//! Cuts off a client that stalls or trickles, however large the transfer and however long we ourselves take.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

/// The slowest lasting rate that is let through, in bytes a second.
const MIN_RATE: f64 = 1024.0;

/// An allowance of time that waiting for the client uses up and its bytes earn back.
pub struct Patience {
    full: Duration,
    left: Duration,
    wait: Option<Pin<Box<Sleep>>>,
}

impl Patience {
    pub fn new(full: Duration) -> Self {
        Self { full, left: full, wait: None }
    }

    /// Passes on the poll of a transfer, whose result says how many bytes moved.
    pub fn watch<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: Poll<io::Result<T>>,
        bytes: impl FnOnce(&T) -> usize,
    ) -> Poll<io::Result<T>> {
        let Poll::Ready(result) = poll else {
            ready!(self.wait.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.left))).as_mut().poll(cx));
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client is too slow")));
        };
        if let Some(wait) = self.wait.take() {
            self.left = wait.deadline().saturating_duration_since(Instant::now());
        }
        let earned = Duration::from_secs_f64(result.as_ref().map_or(0, bytes) as f64 / MIN_RATE);
        self.left = (self.left + earned).min(self.full);
        Poll::Ready(result)
    }
}

/// A request body that must keep coming, or a stream whose peer must keep reading.
pub struct Paced<T> {
    inner: T,
    patience: Patience,
}

impl<T> Paced<T> {
    pub fn new(inner: T, patience: Duration) -> Self {
        Self { inner, patience: Patience::new(patience) }
    }
}

impl Body for Paced<Incoming> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let poll = Pin::new(&mut self.inner).poll_frame(cx).map(|frame| frame.transpose().map_err(io::Error::other));
        let length = |frame: &Option<Frame<Bytes>>| frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.patience.watch(cx, poll, length).map(Result::transpose)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

/// Reads are not watched: a client is rightly silent while it waits for us.
impl<T: AsyncRead + Unpin> AsyncRead for Paced<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_read(cx, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Paced<T> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.inner).poll_write_vectored(cx, slices);
        self.patience.watch(cx, poll, |&written| written)
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_reader_that_trickles_is_cut_off_though_it_never_stops() {
        let (ours, mut theirs) = tokio::io::duplex(1);
        tokio::spawn(async move {
            while theirs.read_u8().await.is_ok() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        });
        let error = Paced::new(ours, Duration::from_millis(50)).write_all(&[0; 500]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }
}
