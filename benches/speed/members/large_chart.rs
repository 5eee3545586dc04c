//! Makes a large chart.

use anyhow::Result;
use bytes::Bytes;
use fedsync::testbed::chart_archive;

pub const FILE: &str = "add-on-1.0.0.tgz";
const CONFIG_MAPS: usize = 20;
const DIGITS_IN_A_LINE: usize = 1024;

/// The chart's templates come to `bytes`, or a little more.
pub fn archive(bytes: usize) -> Result<Bytes> {
    let template = |number| (format!("templates/map-{number}.yaml"), config_map(number, bytes / CONFIG_MAPS));
    chart_archive("add-on", "1.0.0", (0..CONFIG_MAPS).map(template).collect())
}

/// Its data is random hexadecimal digits, which are the same in every run.
fn config_map(number: usize, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let mut text = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: map-{number}}}\ndata:\n  digits: |\n");
    while text.len() < bytes {
        text.push_str("    ");
        text.extend(std::iter::repeat_with(|| random.digit(16)).take(DIGITS_IN_A_LINE));
        text.push('\n');
    }
    text
}
