//! How soon `rocscope view` has its first picture, how fast it answers a zoom, and in how much memory.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rocscope_tests::CommandExt;
use rocscope_tests::browser::Browser;

use crate::reading::{Cost, rocscope, verdict};

const STARTS: usize = 3;
const TARGET_FIRST_PICTURE_S: f64 = 10.0;
const TARGET_ZOOM_MS: f64 = 200.0;
const TARGET_MIB: u64 = 512;

/// Zooms to each of 24 depths in 5 places, each time far from the last. A zoom is answered when the
/// page has drawn all that it is going to. Gives the times in order, and whether the deepest were exact.
const ZOOM_TIMES: &str = "(async () => {
    const [times, frame] = [[], () => new Promise(requestAnimationFrame)];
    let isExact = true;
    for (let zoom = 0; zoom < 120; zoom++) {
        const [middle, length] = [partWay(0.3 + 0.15 * (zoom % 5)), RUN_NS / 2 ** Math.floor(zoom / 5)];
        const start = performance.now();
        timeline.setView(middle - length / 2, middle + length / 2);
        do await frame(); while (timeline.isDue || server.pending);
        times.push(performance.now() - start);
        isExact &&= zoom < 100 || closeUp.grain === 0;
    }
    return [times.sort((one, other) => one - other), isExact];
})()";

/// The trace is in `trace` in the folder.
pub(crate) fn measure(folder: &Path) -> Result<()> {
    let mut browser = Browser::blank();
    let (mut first_pictures, mut zooms, mut server_mib) = (Vec::new(), Vec::new(), 0);
    let mut whole_pictures = Vec::new();
    for _ in 0..STARTS {
        let start = Instant::now();
        let mut viewer = rocscope(folder, "view trace --no-open").start();
        browser.visit(viewer.wait_for_output("\n").trim());
        browser.wait_until("REPORT && !timeline.isDue");
        first_pictures.push(start.elapsed().as_secs_f64());
        browser.wait_until("!server.isPreview && !timeline.isDue");
        whole_pictures.push(start.elapsed().as_secs_f64());

        let (times, is_exact): (Vec<f64>, bool) =
            serde_json::from_value(browser.evaluate(ZOOM_TIMES))?;
        ensure!(is_exact, "a deep zoom did not show each event");
        zooms.extend(times);
        server_mib = server_mib.max(peak_mib(viewer.id())?);
        browser.assert_quiet();
    }
    first_pictures.sort_by(f64::total_cmp);
    whole_pictures.sort_by(f64::total_cmp);
    zooms.sort_by(f64::total_cmp);
    // While it follows a trace, the server and its analysis run at once.
    let analysis = Cost::of(rocscope(folder, "view trace --analyse 1").stderr(Stdio::null()))?;
    let peak = server_mib + analysis.peak_mib;

    let first = first_pictures[STARTS / 2];
    let [median, p95, worst] =
        [50, 95, 100].map(|percent| zooms[(zooms.len() - 1) * percent / 100]);
    println!(
        "  view: first picture in {first:.1} s (median), target {TARGET_FIRST_PICTURE_S} s: {}; the whole run in {:.1} s",
        verdict(first <= TARGET_FIRST_PICTURE_S),
        whole_pictures[STARTS / 2]
    );
    println!(
        "  view: a zoom in {median:.0} ms (median), {p95:.0} ms (p95), {worst:.0} ms (worst), target {TARGET_ZOOM_MS} ms at p95: {}",
        verdict(p95 <= TARGET_ZOOM_MS)
    );
    println!(
        "  view: {server_mib} MiB for the server and {} for its analysis, target {TARGET_MIB} MiB: {}",
        analysis.peak_mib,
        verdict(peak < TARGET_MIB)
    );
    Ok(())
}

fn peak_mib(pid: u32) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = line.and_then(|line| line.split_whitespace().next());
    Ok(kib.context("the server has no peak of memory")?.parse::<u64>()? / 1024)
}
