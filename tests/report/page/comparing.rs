//! The page of `diff --html`.

use rocscope_tests::browser::Browser;
use rocscope_tests::{CommandExt, Sandbox};

use super::{AWKWARD, colours};
use crate::planted::planted;

pub(super) fn check(browser: &mut Browser) {
    let sandbox = Sandbox::new();
    for (file, times) in [("a.json", "work=2ms~1%,*=60us"), ("b.json", "work=8ms~1%,*=60us")] {
        let report = planted("tour").kernel_times(times).succeed().sandbox.report_json();
        sandbox.write(file, report.to_string());
    }
    let misplaced = sandbox.rocscope("diff a.json b.json --html nowhere/diff.html").run();
    assert!(misplaced.status.code() == Some(2) && misplaced.stderr.contains("make it first"));
    let diff = sandbox.rocscope("diff a.json b.json --fail-over 10% --html diff.html").run();
    assert_eq!(diff.status.code(), Some(1), "{diff}");

    browser.load(&sandbox.path("diff.html"));
    let answer = browser.texts("h1").remove(0);
    assert!(
        diff.stdout.split_whitespace().collect::<Vec<_>>().join(" ").contains(&answer),
        "{answer}"
    );
    let [a, b] = [1, 2].map(|side| browser.find(&format!(".side:nth-child({side})")));
    assert!(a[1] == b[1] && a[0] + a[2] < b[0], "{a:?} is not beside {b:?}");
    let row = browser.texts("#kernel tbody tr:first-child td");
    assert_eq!(row[..2], ["work", "over the limit"]);
    assert_eq!(row[7..9], ["18", "18"]);
    browser.click("#kernel td.name button");
    assert!(colours(browser, "#kernel .detail canvas").len() > 3);
    assert!(browser.texts("#range td.name").contains(&AWKWARD.to_owned()));
    assert_eq!(browser.evaluate("document.images.length + document.scripts.length"), 2);
}
