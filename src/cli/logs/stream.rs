//! Prints logs line by line. A terminal gets no control codes; a pipe or a file gets the bytes as they are.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Pod;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::{Args, member::Reached, pods::Source};
use crate::{
    cli::output,
    runtime::{path::Path, text},
};

/// Each one holds a connection open.
const MAX_FOLLOWED: usize = 50;
/// A longer line is printed in pieces.
const MAX_LINE: u64 = 1 << 20;

pub async fn print(member: &Reached, sources: &[Source], args: &Args) -> Result<()> {
    let count = sources.len();
    ensure!(!args.follow || count <= MAX_FOLLOWED, "{count} pods, and at most {MAX_FOLLOWED} are followed: pass --pod");
    let copies = sources.iter().map(|source| async move {
        let prefix = if count > 1 { text::line(&format!("[{}]", source.pod), 300) + " " } else { String::new() };
        copy(member, source, args, &prefix).await.with_context(|| format!("cannot read the log of pod {}", source.pod))
    });
    let mut outcomes = futures::stream::iter(copies).buffer_unordered(if args.follow { count } else { 1 });
    let mut failed = 0;
    // A pod that has not started has no log, and that keeps no other's from being shown.
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Err(error) if count == 1 || output::is_closed_pipe(&error) => return Err(error),
            Err(error) => {
                output::error(&error);
                failed += 1;
            }
            Ok(()) => {}
        }
    }
    ensure!(failed == 0, "{failed} of {count} logs could not be read");
    Ok(())
}

async fn copy(member: &Reached, source: &Source, args: &Args, prefix: &str) -> Result<()> {
    let path =
        Path::within::<Pod>(&member.namespace).join(&source.pod).join("log").query("container", &source.container);
    let path = path.query("follow", &args.follow.to_string()).query("previous", &args.previous.to_string());
    let path = args.tail.into_iter().fold(path, |path, lines| path.query("tailLines", &lines.to_string()));
    let mut log = StreamReader::new(member.rest.stream(&path).await?.into_data_stream().map_err(io::Error::other));
    let is_terminal = io::stdout().is_terminal();
    let mut line = Vec::new();
    while (&mut log).take(MAX_LINE).read_until(b'\n', &mut line).await? > 0 {
        if is_terminal {
            line = text::line(&String::from_utf8_lossy(&line), usize::MAX).into_bytes();
        }
        // Another pod's line may come next.
        let end = if !line.ends_with(b"\n") && (is_terminal || !prefix.is_empty()) { "\n" } else { "" };
        io::stdout().lock().write_all(&[prefix.as_bytes(), &line, end.as_bytes()].concat())?;
        line.clear();
    }
    Ok(io::stdout().flush()?)
}
