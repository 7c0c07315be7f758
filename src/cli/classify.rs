//! `synapsea classify`: the verdict on saved reports or SMTP replies, one answer for each input and in its order.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use synapsea_core::reply::Stage;
use synapsea_core::report;
use synapsea_core::verdict::{Judgement, Verdict, judge};

const MAX_LINE: usize = 64 * 1024;
const NO_REPLY: Judgement = Judgement { verdict: Verdict::None, reason: None, rule: "empty-line" };

#[derive(clap::Args)]
pub struct Arguments {
    /// Bounces or feedback reports, saved as .eml files
    #[arg(value_name = "FILE", required_unless_present = "replies")]
    files: Vec<PathBuf>,
    /// Read lines of STAGE<TAB>REPLY[<TAB>HOST] from standard input; STAGE is connect, mail, rcpt or data
    #[arg(long, conflicts_with = "files")]
    replies: bool,
    /// Print one JSON object for each input: verdict, reason, rule and recipient
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Classification {
    #[serde(flatten)]
    judgement: Judgement,
    recipient: Option<String>,
    #[serde(skip)]
    input: String,
    #[serde(skip)]
    reply: Option<String>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let answers: Box<dyn Iterator<Item = _>> = if arguments.replies {
        let mut input = io::stdin().lock();
        Box::new(
            (1_u64..)
                .map_while(move |number| next_reply(&mut input).with_context(|| format!("line {number}")).transpose()),
        )
    } else {
        Box::new(arguments.files.iter().map(|path| of_file(path)))
    };
    let mut output = io::stdout().lock();
    for answer in answers {
        let answer = answer?;
        let text = if arguments.json { serde_json::to_string(&answer)? } else { readable(&answer) };
        match writeln!(output, "{text}") {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}

fn of_file(path: &Path) -> anyhow::Result<Classification> {
    let mut message = Vec::new();
    File::open(path)
        .and_then(|file| file.take(report::MAX_MESSAGE as u64).read_to_end(&mut message))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let finding = report::parse(&message).summary();
    Ok(Classification {
        judgement: finding.judgement,
        recipient: finding.recipient,
        input: path.display().to_string(),
        reply: finding.smtp.map(|smtp| smtp.reply),
    })
}

/// The answer to the next line. An empty line is answered too, so that output lines pair with input lines.
fn next_reply(input: &mut impl BufRead) -> anyhow::Result<Option<Classification>> {
    let mut line = Vec::new();
    if input.take(MAX_LINE as u64 + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    ensure!(line.len() <= MAX_LINE, "longer than 64 KB");
    let line = String::from_utf8_lossy(&line);
    let line = line.trim_start_matches('\u{feff}').trim();
    let mut answer = Classification { judgement: NO_REPLY, recipient: None, input: line.to_owned(), reply: None };
    if !line.is_empty() {
        let mut fields = line.split('\t').map(str::trim);
        let (Some(Ok(stage)), Some(reply)) = (fields.next().map(str::parse::<Stage>), fields.next()) else {
            bail!("expected connect, mail, rcpt or data, then a tab, then the reply");
        };
        answer.judgement = judge(stage, reply, fields.next());
    }
    Ok(Some(answer))
}

fn readable(answer: &Classification) -> String {
    let Judgement { verdict, reason, rule } = answer.judgement;
    let rows = [
        ("verdict", Some(verdict.to_string())),
        ("reason", reason.map(|reason| reason.to_string())),
        ("rule", Some(rule.to_owned())),
        ("recipient", answer.recipient.clone()),
        ("reply", answer.reply.clone()),
        ("advice", reason.map(|reason| reason.advice().en.to_owned())),
    ];
    // A stranger wrote these texts, and they must not steer the terminal.
    let printable = |text: &str| text.replace(char::is_control, " ");
    let rows = rows.into_iter().filter_map(|(name, value)| Some(format!("  {name:<10} {}\n", printable(&value?))));
    format!("{}\n{}", printable(&answer.input), rows.collect::<String>())
}
