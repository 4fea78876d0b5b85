//! OpenMP's offload operations, as its tool interface OMPT reports them: a struct of arguments for each.
//!
//! Each is traced as a call that lasts from OMPT's begin callback to its end callback. A device number
//! is OpenMP's. The host's is -1 or the number of devices, depending on the runtime.

use crate::value::{Address, Text};

functions! { Ompt;
    /// OpenMP's offload operations. The names are rocprofv3's, and so are those of the arguments but
    /// `source`. That is the construct's `FILE:LINE`, if it was compiled with `-g`.
    ///
    /// `Target` is one target construct. Its kernels and copies bear its correlation id. `DataOp`
    /// allocates, copies or frees device memory, and `Submit` launches the construct's kernel. Both
    /// have the construct as their parent, unless a routine such as `omp_target_memcpy` made them.
    enum OmptOp {
        0 Target "omp_target_emi" Ompt
            (kind: TargetKind = "ompt_target_t", device_num: i32 = "int",
             codeptr_ra: Address = "const void*", source: Text = "const char*") -> () = "void";
        1 DataOp "omp_target_data_op_emi" Ompt
            (optype: DataOpKind = "ompt_target_data_op_t",
             src_address: Address = "void*", src_device_num: i32 = "int",
             dst_address: Address = "void*", dst_device_num: i32 = "int",
             bytes: usize = "size_t", codeptr_ra: Address = "const void*", source: Text = "const char*") -> () = "void";
        2 Submit "omp_target_submit_emi" Ompt
            (requested_num_teams: u32 = "unsigned int", source: Text = "const char*") -> () = "void";
    }
}

c_enums! {
    TargetKind "ompt_target_t" {
        TARGET "ompt_target" = 1,
        ENTER_DATA "ompt_target_enter_data" = 2,
        EXIT_DATA "ompt_target_exit_data" = 3,
        UPDATE "ompt_target_update" = 4,
        NOWAIT "ompt_target_nowait" = 9,
        ENTER_DATA_NOWAIT "ompt_target_enter_data_nowait" = 10,
        EXIT_DATA_NOWAIT "ompt_target_exit_data_nowait" = 11,
        UPDATE_NOWAIT "ompt_target_update_nowait" = 12,
    }
    DataOpKind "ompt_target_data_op_t" {
        ALLOC "ompt_target_data_alloc" = 1,
        TRANSFER_TO_DEVICE "ompt_target_data_transfer_to_device" = 2,
        TRANSFER_FROM_DEVICE "ompt_target_data_transfer_from_device" = 3,
        DELETE "ompt_target_data_delete" = 4,
        ASSOCIATE "ompt_target_data_associate" = 5,
        DISASSOCIATE "ompt_target_data_disassociate" = 6,
        TRANSFER "ompt_target_data_transfer" = 7,
        MEMSET "ompt_target_data_memset" = 8,
        ALLOC_ASYNC "ompt_target_data_alloc_async" = 17,
        TRANSFER_TO_DEVICE_ASYNC "ompt_target_data_transfer_to_device_async" = 18,
        TRANSFER_FROM_DEVICE_ASYNC "ompt_target_data_transfer_from_device_async" = 19,
        DELETE_ASYNC "ompt_target_data_delete_async" = 20,
    }
}
