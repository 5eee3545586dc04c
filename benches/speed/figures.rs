//! Collects the results, and prints them as a table and as JSON.

use std::time::Duration;

use fedsync::cli::output;
use serde::Serialize;

#[derive(Serialize)]
pub struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    /// The most that it should be.
    target: Option<f64>,
    detail: String,
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value: (value * 100.0).round() / 100.0, unit, target: None, detail: String::new() }
    }

    pub fn ratio(name: impl Into<String>, comparison: Comparison) -> Self {
        let Comparison { measured, baseline } = comparison;
        Self::new(name, comparison.ratio(), "x").detail(format!("{measured:.1?} against {baseline:.1?}"))
    }

    /// The ratio of the median round. There must be at least one.
    pub fn median_ratio(name: &str, mut rounds: Vec<Comparison>) -> Self {
        rounds.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let ratios: Vec<_> = rounds.iter().map(|round| round.ratio()).collect();
        let mut figure = Self::ratio(name, rounds[rounds.len() / 2]);
        figure.detail += &format!("; rounds: {ratios:.2?}");
        figure
    }

    /// The largest of the three controllers' peaks.
    pub fn peak_memory(name: &str, mebibytes: &[f64]) -> Self {
        let largest = mebibytes.iter().copied().fold(0.0, f64::max);
        Self::new(name, largest, "MiB").detail(format!("alice, bob, carol: {mebibytes:.1?}"))
    }

    pub fn at_most(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}

/// A time, and the time that it is judged against.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub measured: Duration,
    pub baseline: Duration,
}

impl Comparison {
    fn ratio(self) -> f64 {
        self.measured.div_duration_f64(self.baseline)
    }
}

#[derive(Default)]
pub struct Figures {
    all: Vec<Figure>,
    failed_parts: Vec<String>,
}

impl Figures {
    /// Also prints the figure at once, since the whole benchmark takes most of an hour.
    pub fn add(&mut self, figure: Figure) {
        let Figure { name, value, unit, detail, .. } = &figure;
        output::note(&format!("{name}: {value:.2} {unit}  {detail}"));
        self.all.push(figure);
    }

    /// The other parts go on, and [`Self::print`] fails after it has printed their figures.
    pub fn add_failure(&mut self, part: &str, error: &anyhow::Error) {
        output::note(&format!("{part} failed: {error:#}"));
        self.failed_parts.push(part.to_owned());
    }

    pub fn print(&self) -> anyhow::Result<()> {
        let rows = self.all.iter().map(|Figure { name, value, unit, target, detail }| {
            let verdict = target.map(|target| format!("{target} {}", if *value <= target { "met" } else { "MISSED" }));
            [name.clone(), format!("{value} {unit}"), verdict.unwrap_or_default(), detail.clone()]
        });
        output::say(&output::table(["FIGURE", "MEASURED", "TARGET", "DETAIL"], rows))?;
        output::say(&serde_json::to_string(&self.all)?)?;
        anyhow::ensure!(self.failed_parts.is_empty(), "these parts failed: {}", self.failed_parts.join(", "));
        Ok(())
    }
}

/// A shared machine changes its pace, so a burst takes turns with its baseline this often, and the median counts.
pub const ROUNDS: usize = 3;

pub fn median<T: Copy + Default + Ord>(mut values: Vec<T>) -> T {
    values.sort();
    values.get(values.len() / 2).copied().unwrap_or_default()
}
