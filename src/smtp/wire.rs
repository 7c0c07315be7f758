//! The byte stream under an SMTP dialogue: lines of bounded length, and writes that cannot hang.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// RFC 5321 allows 512 octets, but extensions add to that and real servers go over it.
const MAX_LINE: usize = 4096;
/// RFC 5321 §4.5.3.2.5, for each block.
const WRITE_TIMEOUT: Duration = Duration::from_secs(3 * 60);
pub const BLOCK: usize = 64 * 1024;

/// TCP, TLS over it, or bytes in memory.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}

pub struct Wire {
    pub input: BufReader<Box<dyn Stream>>,
    /// Small writes gather here, so that a group of commands or a short message leaves in one packet.
    output: Vec<u8>,
    /// Whether the last line that was read ended without a CR.
    pub had_bare_lf: bool,
}

impl Wire {
    pub fn new(stream: impl Stream) -> Self {
        Self { input: BufReader::new(Box::new(stream)), output: Vec::new(), had_bare_lf: false }
    }

    /// Gives up the stream for a TLS handshake. Unread input is dropped with the buffer: it came in the clear, and
    /// must not pass for something said under TLS (RFC 3207 §4.2).
    pub fn into_stream(self) -> Box<dyn Stream> {
        self.input.into_inner()
    }

    /// The next line without its ending. One that is too long is an `InvalidData` error.
    pub async fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.input).take(MAX_LINE as u64).read_until(b'\n', &mut line).await?;
        match line.pop() {
            Some(b'\n') => {
                self.had_bare_lf = line.pop_if(|last| *last == b'\r').is_none();
                Ok(line)
            }
            _ if line.len() + 1 == MAX_LINE => Err(io::Error::new(ErrorKind::InvalidData, "a line was too long")),
            _ => Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
        }
    }

    pub fn has_unread_line(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }

    /// Adds a line to what the next flush sends.
    pub fn queue_line(&mut self, line: &str) {
        self.output.extend_from_slice(line.as_bytes());
        self.output.extend_from_slice(b"\r\n");
    }

    /// Queues a piece of up to a block.
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.output.len() + bytes.len() > BLOCK {
            self.flush().await?;
        }
        self.output.extend_from_slice(bytes);
        Ok(())
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let written = write_blocks(self.input.get_mut(), &self.output).await;
        self.output.clear();
        written
    }

    pub async fn close(&mut self) -> io::Result<()> {
        self.flush().await?;
        within(WRITE_TIMEOUT, self.input.shutdown()).await
    }
}

async fn write_blocks(stream: &mut Box<dyn Stream>, bytes: &[u8]) -> io::Result<()> {
    for block in bytes.chunks(BLOCK) {
        within(WRITE_TIMEOUT, async { stream.write_all(block).await.and(stream.flush().await) }).await?;
    }
    Ok(())
}

pub async fn within<T>(limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let timed_out = |_| io::Error::new(ErrorKind::TimedOut, format!("timed out after {} s", limit.as_secs()));
    tokio::time::timeout(limit, step).await.map_err(timed_out)?
}
