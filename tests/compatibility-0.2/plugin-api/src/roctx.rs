//! ROCTx's functions: a struct of arguments for each.

use crate::value::{Address, Text};

functions! { Marker;
    /// Marks and ranges. A range has one record, made when it ends, under the operation that
    /// began it; so `RangePop` and `RangeStop` have callbacks but no records.
    enum MarkerCoreOp {
        0 MarkA "roctxMarkA" RoctxCore (message: Text = "const char*") -> () = "void";
        1 RangePushA "roctxRangePushA" RoctxCore (message: Text = "const char*") -> i32 = "int";
        2 RangePop "roctxRangePop" RoctxCore () -> i32 = "int";
        3 RangeStartA "roctxRangeStartA" RoctxCore (message: Text = "const char*")
            -> u64 = "roctx_range_id_t";
        4 RangeStop "roctxRangeStop" RoctxCore (id: u64 = "roctx_range_id_t") -> () = "void";
        5 GetThreadId "roctxGetThreadId" RoctxCore (tid: Address = "roctx_thread_id_t*")
            -> i32 = "int";
    }

    /// A program's requests to pause and resume its trace.
    enum MarkerControlOp {
        6 ProfilerPause "roctxProfilerPause" RoctxControl (tid: u64 = "roctx_thread_id_t")
            -> i32 = "int";
        7 ProfilerResume "roctxProfilerResume" RoctxControl (tid: u64 = "roctx_thread_id_t")
            -> i32 = "int";
    }

    /// Names that a program gives to its resources. The record's text is the name.
    enum MarkerNameOp {
        8 NameOsThread "roctxNameOsThread" RoctxName (name: Text = "const char*") -> i32 = "int";
        9 NameHsaAgent "roctxNameHsaAgent" RoctxName
            (name: Text = "const char*", agent: Address = "const hsa_agent_t*") -> i32 = "int";
        10 NameHipDevice "roctxNameHipDevice" RoctxName
            (name: Text = "const char*", device_id: i32 = "int") -> i32 = "int";
        11 NameHipStream "roctxNameHipStream" RoctxName
            (name: Text = "const char*", stream: Address = "hipStream_t") -> i32 = "int";
    }
}
