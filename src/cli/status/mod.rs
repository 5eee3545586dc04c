//! `fedsync status`

mod board;
pub mod view;
pub mod wait;

use serde_json::{Value, json};

use self::board::{Board, Entry};
use super::{
    colour::{self, Palette},
    instance,
    output::{self, Format},
    target::Target,
};
use crate::{api::InstanceSummary, runtime::text};

#[derive(clap::Args)]
pub struct Args {
    /// One instance, shown as a tree of its parties [default: a table of all]
    #[arg(value_parser = instance::parse_name)]
    name: Option<String>,
    /// List the instances of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Draw again after each change
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    wait: wait::Args,
    /// Print the InstanceSummaries
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let namespace = rest.default_namespace();
    let board = Board::open(&rest, Some(namespace).filter(|_| !args.all_namespaces), args.name.as_deref()).await?;
    let mut screen = Screen { args, board: &board, namespace, last: None };
    match &args.name {
        Some(name) if board.entries().is_empty() => Err(instance::missing(namespace, name)),
        Some(name) if args.wait.wait => {
            if !board.sees_instances() {
                output::note("You may not read the instance, so a change that its summary lacks cannot be waited for.");
            }
            let look = |entry: &Entry| if args.watch { screen.draw(std::slice::from_ref(entry)) } else { Ok(()) };
            let outcome = args.wait.outcome(&board, name, 0, look).await;
            // The outcome decides the exit code, even if the reader has gone.
            let drawn = screen.draw(&board.entries());
            outcome.and(drawn)
        }
        _ if args.watch => loop {
            screen.draw(&board.entries())?;
            board.next_change().await;
        },
        _ => screen.draw(&board.entries()),
    }
}

struct Screen<'a> {
    args: &'a Args,
    board: &'a Board,
    namespace: &'a str,
    last: Option<String>,
}

impl Screen<'_> {
    /// Prints a frame, unless it is the last one again.
    fn draw(&mut self, entries: &[Entry]) -> anyhow::Result<()> {
        let frame = match self.args.output {
            Some(Format::Json) => serde_json::to_string_pretty(&self.value(entries))?,
            Some(Format::Yaml) => output::yaml(&self.value(entries))?.trim_end().to_owned(),
            None => self.picture(entries),
        };
        if self.last.as_ref() == Some(&frame) {
            return Ok(());
        }
        let lead = match self.args.output {
            None if self.args.watch && colour::has_screen() => "\x1b[H\x1b[2J",
            None if self.last.is_some() => "\n",
            Some(Format::Yaml) if self.last.is_some() => "---\n",
            _ => "",
        };
        output::say(&format!("{lead}{}", self.last.insert(frame)))
    }

    fn picture(&self, entries: &[Entry]) -> String {
        let picture = match (&self.args.name, entries.first()) {
            (Some(_), Some(entry)) => view::tree(entry, Palette::for_stdout()),
            (Some(name), None) => format!("{}/{name} is gone.", self.namespace),
            (None, Some(_)) => view::fleet(entries, Palette::for_stdout()),
            (None, None) if self.args.all_namespaces => "No instances.".to_owned(),
            (None, None) => format!("No instances in namespace {:?}; -A lists every namespace.", self.namespace),
        };
        match self.board.failure().filter(|_| self.args.watch) {
            Some(failure) => format!("{picture}\nThis may be out of date: {failure}"),
            None => picture,
        }
    }

    fn value(&self, entries: &[Entry]) -> Value {
        let summaries = entries.iter().map(|entry| {
            let mut summary = InstanceSummary { status: entry.status().cloned(), ..InstanceSummary::default() };
            summary.metadata.namespace = Some(entry.namespace.clone());
            summary.metadata.name = Some(entry.name.clone());
            summary
        });
        let summaries: Vec<_> = summaries.collect();
        let mut value = match self.args.name {
            Some(_) => json!(summaries.first()),
            None => json!({"apiVersion": "v1", "kind": "List", "items": summaries}),
        };
        clean(&mut value);
        value
    }
}

/// JSON escapes only some of the characters that a terminal obeys.
fn clean(value: &mut Value) {
    match value {
        Value::String(words) => *words = text::block(words, usize::MAX),
        Value::Array(items) => items.iter_mut().for_each(clean),
        Value::Object(fields) => fields.values_mut().for_each(clean),
        _ => {}
    }
}
