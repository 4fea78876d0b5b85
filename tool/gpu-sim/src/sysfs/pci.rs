//! The GPUs as PCI devices and as DRM cards. RCCL and JAX find them by the former, and ROCm SMI by
//! the latter. Each package is alone on a root bus of its own.

#![forbid(unsafe_code)]

use rocscope_gpu_sim_interface::Settings;

use super::tree::{Node, Owner, Tree};
use crate::gpu::{Gpu, VRAM_BYTES};
use crate::model::{Attachment, Model};

pub(super) fn describe(settings: &Settings, tree: &mut Tree) {
    let model = Model::of(settings);
    tree.add("/sys/class/pci_bus", Node::Folder(Owner::Both));
    tree.add("/sys/class/drm", Node::Folder(Owner::Simulator));
    for gpu in Gpu::all(settings.gpus) {
        let (bus, function) = gpu.pci_place(model.partitions);
        let bus = format!("0000:{bus:02x}");
        let root = format!("/sys/devices/pci{bus}");
        let bus_folder = format!("{root}/pci_bus/{bus}");
        tree.add(&root, Node::Folder(Owner::Simulator));
        tree.add(&bus_folder, Node::Folder(Owner::Simulator));
        tree.add_link(&format!("/sys/class/pci_bus/{bus}"), &bus_folder);

        let address = format!("{bus}:00.{function}");
        let device = format!("{root}/{address}");
        tree.add_files(&device, device_files(gpu, &model, &address));
        tree.add_link(&format!("/sys/bus/pci/devices/{address}"), &device);

        for (kind, minor) in [("card", gpu.0), ("renderD", gpu.render_minor())] {
            let folder = format!("{device}/drm/{kind}{minor}");
            tree.add_files(&folder, [("dev", format!("226:{minor}\n"))]);
            tree.add_link(&format!("{folder}/device"), &device);
            tree.add_link(&format!("/sys/class/drm/{kind}{minor}"), &folder);
        }
    }
}

fn device_files(
    gpu: Gpu,
    model: &Model,
    address: &str,
) -> impl Iterator<Item = (&'static str, String)> {
    const LINK_SPEED: &str = "16.0 GT/s PCIe";
    const VGA_CONTROLLER: &str = "0x030000";
    const DISPLAY_CONTROLLER: &str = "0x038000";

    let id = model.pci_device;
    let class =
        if model.attachment == Attachment::Pcie { VGA_CONTROLLER } else { DISPLAY_CONTROLLER };
    let files = [
        ("class", class.into()),
        ("vendor", "0x1002".into()),
        ("device", format!("{id:#06x}")),
        ("revision", "0x00".into()),
        ("subsystem_vendor", "0x1002".into()),
        ("subsystem_device", format!("{id:#06x}")),
        ("uevent", format!("DRIVER=amdgpu\nPCI_ID=1002:{id:04X}\nPCI_SLOT_NAME={address}")),
        ("numa_node", "0".into()),
        ("max_link_speed", LINK_SPEED.into()),
        ("max_link_width", "16".into()),
        ("current_link_speed", LINK_SPEED.into()),
        ("current_link_width", "16".into()),
        ("unique_id", format!("{:016x}", gpu.unique_id())),
        ("mem_info_vram_total", VRAM_BYTES.to_string()),
        ("mem_info_vis_vram_total", VRAM_BYTES.to_string()),
    ];
    files.into_iter().map(|(name, line)| (name, line + "\n"))
}
