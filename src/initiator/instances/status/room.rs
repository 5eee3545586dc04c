//! Fits a summary's rows into its 256 KiB.

use crate::{
    api::{PartyReport, PartyRow},
    runtime::text,
};

/// The bytes of JSON that the rows may take.
const ROOM: usize = 240 * 1024;
/// A row that is cut to this still names its cluster, its reason and the start of its message.
const LEAST_SHARE: usize = 320;

/// What is cut from a row that is too long, the least useful first.
const CUTS: [fn(&mut PartyReport); 5] = [
    drop_causes,
    |report| report.message = text::line(&report.message, 512),
    drop_addresses,
    |report| report.message = text::line(&report.message, 100),
    keep_first_image,
];

/// The rows that fit. If not all do, each gets an equal share of the room, so that no member's long report pushes out
/// another's row. If the rows are too many for that, the last ones lose their addresses, then all keep only one image,
/// and then the last ones are left out.
pub fn fit(mut rows: Vec<PartyRow>) -> Vec<PartyRow> {
    let mut sizes: Vec<_> = rows.iter().map(size).collect();
    if sizes.iter().sum::<usize>() <= ROOM {
        return rows;
    }
    let share = (ROOM / rows.len()).max(LEAST_SHARE);
    for (row, bytes) in rows.iter_mut().zip(&mut sizes) {
        for cut in CUTS {
            if *bytes > share {
                cut(&mut row.report);
                *bytes = size(row);
            }
        }
    }
    let mut used: usize = sizes.iter().sum();
    for (row, bytes) in rows.iter_mut().zip(sizes).rev() {
        if used <= ROOM {
            break;
        }
        drop_addresses(&mut row.report);
        used = used - bytes + size(row);
    }
    if used <= ROOM {
        return rows;
    }
    let mut fitting = Vec::new();
    let mut used = 0;
    for mut row in rows {
        keep_first_image(&mut row.report);
        used += size(&row);
        if used > ROOM {
            break;
        }
        fitting.push(row);
    }
    fitting
}

fn drop_causes(report: &mut PartyReport) {
    report.causes.clear();
    if let Some(leaves) = &mut report.leaves {
        leaves.causes.clear();
    }
}

fn drop_addresses(report: &mut PartyReport) {
    report.endpoints.clear();
    report.active_pod = None;
}

fn keep_first_image(report: &mut PartyReport) {
    let dropped = i32::try_from(report.images.len().saturating_sub(1)).unwrap_or(i32::MAX);
    report.omitted_images = report.omitted_images.saturating_add(dropped);
    report.images.truncate(1);
}

/// With the comma that follows it.
fn size(row: &PartyRow) -> usize {
    let mut json = Vec::with_capacity(LEAST_SHARE);
    serde_json::to_writer(&mut json, row).map_or(0, |()| json.len() + 1)
}
