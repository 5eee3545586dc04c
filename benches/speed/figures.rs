//! Collects the results, and prints them as a table and as JSON.

use std::time::Duration;

use fedsync::cli::output;
use serde::Serialize;

#[derive(Serialize)]
struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    /// The most that it should be.
    target: Option<f64>,
    detail: String,
}

#[derive(Default)]
pub struct Figures(Vec<Figure>);

impl Figures {
    pub fn add(&mut self, name: &str, value: f64, unit: &'static str, target: Option<f64>, detail: String) {
        output::note(&format!("{name}: {value:.2} {unit}  {detail}"));
        self.0.push(Figure { name: name.to_owned(), value: (value * 100.0).round() / 100.0, unit, target, detail });
    }

    /// `took` as a multiple of `base`.
    pub fn ratio(&mut self, name: &str, took: Duration, base: Duration, target: f64) {
        self.add(name, took.div_duration_f64(base), "x", Some(target), format!("{took:.1?} against {base:.1?}"));
    }

    /// The median of several rounds' ratios.
    pub fn ratios(&mut self, name: &str, mut rounds: Vec<(Duration, Duration)>, target: f64) {
        let ratio = |(took, base): &(Duration, Duration)| took.div_duration_f64(*base);
        rounds.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let Some(middle @ (took, base)) = rounds.get(rounds.len() / 2) else { return };
        let all: Vec<_> = rounds.iter().map(ratio).collect();
        self.add(name, ratio(middle), "x", Some(target), format!("{took:.1?} against {base:.1?}; rounds: {all:.2?}"));
    }

    pub fn print(&self) -> anyhow::Result<()> {
        let rows = self.0.iter().map(|Figure { name, value, unit, target, detail }| {
            let verdict = target.map(|target| format!("{target} {}", if *value <= target { "met" } else { "MISSED" }));
            [name.clone(), format!("{value} {unit}"), verdict.unwrap_or_default(), detail.clone()]
        });
        output::say(&output::table(["FIGURE", "MEASURED", "TARGET", "DETAIL"], rows))?;
        output::say(&serde_json::to_string(&self.0)?)
    }
}

pub fn median<T: Copy + Default + Ord>(mut values: Vec<T>) -> T {
    values.sort();
    values.get(values.len() / 2).copied().unwrap_or_default()
}
