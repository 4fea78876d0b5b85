//! The names that are made of a program's texts: demangled symbols, and the report's names of ranges.

use rocscope_plugin::demangle::{full_name, short_name};
use rocscope_plugin::testing::Harness;
use rocscope_plugin::{MarkerCoreOp, OwnedRecord};
use rocscope_summary::{Summary, name, range_has_name};
use serde_json::Value;

pub(crate) fn symbols() -> Vec<Vec<u8>> {
    crate::as_seeds(&[
        "_ZL4filli.intern.72b7.kd",
        "_ZN12_GLOBAL__N_14gemmI26a_type_with_a_lengthy_nameS1_EEvPDF16_Dv4_fA3_i",
        "_Z1bITkSt14floating_pointdTkSt8integraliEvPT_S1_T0_",
        "_Z1jILi256ETkN2nn4WideILin4EEEfEvPT0_S3_",
        "_ZN2nn4axpyITyTkNS_4LikeINS_3CfgEEEfEEvPNS_6TensorIT_EES4_",
    ])
}

/// A name is of a bounded length, and a compiler's suffix changes nothing but the full name's end.
pub(crate) fn check_symbol(bytes: &[u8]) {
    let symbol = String::from_utf8_lossy(bytes);
    let (full, short) = (full_name(&symbol), short_name(&symbol));
    assert!(full.len().max(short.len()) < (2 << 20) + symbol.len());
    if !symbol.contains('.') && full != symbol && short != symbol {
        let with_suffix = format!("{symbol}.llvm.7.kd");
        assert_eq!(full_name(&with_suffix), format!("{full} [clone .llvm.7]"));
    }
}

pub(crate) fn range_texts() -> Vec<Vec<u8>> {
    crate::as_seeds(&[
        "step @ of 9",
        "rocblas_sgemm,N,N,512,@,1,0x7fb0f6a00000,512",
        "hipblaslt_matmul,0x@,64",
        "two\nlines\\ # … größe, and more than a table's column has room for, by a long way",
        &"long ".repeat(300),
    ])
}

/// The input is a range's text, and an `@` in it stands for a counter. `--range` finds each such
/// range by a name that the report gives, both as its JSON has that and as its tables do.
pub(crate) fn check_range(text: &[u8]) {
    let parts = Vec::from_iter(text.splitn(2, |byte| *byte == b'@'));
    let count = if parts.len() == 1 { 1 } else { 40 };
    let texts = Vec::from_iter((0..count).map(|it: u64| parts.join(it.to_string().as_bytes())));
    let harness = Harness::<Summary>::start(&[("json", "yes")]).unwrap();
    for (id, text) in (1..).zip(&texts) {
        let range = OwnedRecord::new(MarkerCoreOp::RangePushA).with_thread(1).with_text(text);
        harness.event(range.with_correlation_id(id).with_times(10 * id, 10 * id + 5));
    }
    let report: Value = serde_json::from_str(&harness.finish().unwrap()).unwrap();
    let rows = report["ranges"].as_array().unwrap();
    let names = Vec::from_iter(rows.iter().map(|row| row["name"].as_str().unwrap()));
    for text in &texts {
        let finds =
            |whole: &&str| range_has_name(text, whole) && range_has_name(text, &name(whole));
        assert!(names.iter().any(finds), "{} is none of {names:?}", text.escape_ascii());
    }
}
