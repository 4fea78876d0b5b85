//! Reads a call's arguments by their roles. The sizes are the program's, so arithmetic saturates.

use super::facts::{self, Role, Traits};
use super::structs::{self, Rows, Transfer};
use super::{Action, CallClass, MemoryKind};
use crate::arguments::from_words;
use crate::{Address, Argument, Dim3, Direction, Host, Operation, Value};

/// `host` is given during the call, when the structs that it points to can be read.
pub(crate) fn decode(
    function: Operation,
    arguments: impl Iterator<Item = Argument>,
    host: Option<Host>,
) -> Option<Action> {
    let facts = facts::of(function)?;
    let class = facts.class?;
    let with_roles = facts.roles.iter().copied().zip(arguments);
    let arguments = with_roles.filter(|(role, _)| *role != Role::Other).collect();
    let call = ByRole { arguments, traits: facts.traits, host };
    let stream = call.address(Role::Stream);
    Some(match class {
        CallClass::Allocate => call.allocate(),
        CallClass::Free => Action::Free {
            address: call.address(Role::Address)?,
            bytes: call.number(Role::Width),
            memory: call.memory(),
            stream,
        },
        CallClass::Copy => call.copy(),
        CallClass::Fill => call.fill()?,
        CallClass::Launch => call.launch(),
        CallClass::Synchronize => Action::Synchronize { stream, event: call.address(Role::Event) },
    })
}

struct ByRole {
    arguments: Vec<(Role, Argument)>,
    traits: Traits,
    host: Option<Host>,
}

impl ByRole {
    fn allocate(&self) -> Action {
        let made = self.written(Role::NewAddress);
        let [width, height, depth] = self.extent().unwrap_or_default();
        let pitch = match made {
            Some(Value::Bytes(pitched)) => Some(pitched_pointer(pitched)[1]),
            _ if self.find(Role::NewPitch).is_some() => self.written(Role::NewPitch).map(number),
            _ if self.find(Role::Extent).is_some() => None,
            _ => self.number(Role::Width).map(|_| width),
        };
        // An array's sizes count elements.
        let pitch = pitch.filter(|_| !self.traits.contains(Traits::ARRAY));
        Action::Allocate {
            // A lock has both, and is undone by the address that the program had.
            address: self.address(Role::Address).or(made.map(|made| Address(number(made)))),
            bytes: pitch.map(|pitch| pitch.saturating_mul(height).saturating_mul(depth)),
            memory: self.memory(),
            stream: self.address(Role::Stream),
        }
    }

    fn copy(&self) -> Action {
        let transfer = self.transfer().unwrap_or_default();
        let named = [
            (Traits::TO_DEVICE, Direction::HOST_TO_DEVICE),
            (Traits::TO_HOST, Direction::DEVICE_TO_HOST),
            (Traits::BETWEEN_DEVICES, Direction::DEVICE_TO_DEVICE),
        ];
        let region = |rows: Option<Rows>| Some(rows?.region(transfer.extent?));
        Action::Copy {
            destination: region(transfer.destination),
            source: region(transfer.source),
            bytes: transfer.extent.map(volume),
            direction: transfer.direction.or(self.first_of(&named)),
            stream: self.address(Role::Stream),
        }
    }

    fn transfer(&self) -> Option<Transfer> {
        if let Some(address) = self.address(Role::Parameters3D) {
            return self.host?.read(address).map(structs::parameters_3d);
        } else if let Some(address) = self.address(Role::PeerParameters3D) {
            return self.host?.read(address).map(structs::peer_parameters_3d);
        } else if let Some(address) = self.address(Role::Driver2D) {
            return self.host?.read(address).map(structs::driver_2d);
        } else if let Some(address) = self.address(Role::Driver3D) {
            return self.host?.read(address).map(structs::driver_3d);
        }
        let destination = self.rows(Role::Destination, Role::DestinationPitch);
        let source = self.rows(Role::Source, Role::SourcePitch);
        let direction = self.number(Role::Kind).and_then(structs::direction);
        // A batch's count is not a size, and it has neither end.
        let is_batch = destination.is_none() && source.is_none() && self.is_asynchronous();
        Some(Transfer {
            destination,
            source,
            extent: self.extent().filter(|_| !is_batch),
            direction,
        })
    }

    fn fill(&self) -> Option<Action> {
        let unit = self.first_of(&[(Traits::UNIT_OF_2, 2), (Traits::UNIT_OF_4, 4)]).unwrap_or(1);
        let [width, height, depth] = self.extent()?;
        let extent = [width.saturating_mul(unit), height, depth];
        let rows = match self.find(Role::PitchedDestination) {
            Some(Argument { value: Value::Bytes(pitched), .. }) => {
                let [address, pitch, _, rows_per_slice] = pitched_pointer(pitched);
                Rows { address, pitch, rows_per_slice, position: [0; 3] }
            }
            _ => self.rows(Role::Destination, Role::DestinationPitch)?,
        };
        let stream = self.address(Role::Stream);
        Some(Action::Fill { destination: rows.region(extent), bytes: volume(extent), stream })
    }

    fn launch(&self) -> Action {
        let configuration = self.address(Role::Configuration).and_then(|at| self.host?.read(at));
        let configuration = configuration.map(structs::configuration);
        let blocks = self.dim3(Role::Blocks).or(configuration.map(|given| given.blocks));
        let workgroup = self.dim3(Role::Workgroup).or(configuration.map(|given| given.workgroup));
        let work_items = blocks.zip(workgroup).map(|(blocks, workgroup)| Dim3 {
            x: blocks.x.saturating_mul(workgroup.x),
            y: blocks.y.saturating_mul(workgroup.y),
            z: blocks.z.saturating_mul(workgroup.z),
        });
        let shared_bytes = configuration.map(|given| given.shared_bytes);
        Action::Launch {
            function: self.address(Role::Function),
            graph: self.address(Role::Graph),
            grid_work_items: self.dim3(Role::WorkItems).or(work_items),
            workgroup_work_items: workgroup,
            shared_bytes: self.number(Role::SharedBytes).or(shared_bytes),
            stream: self.address(Role::Stream).or(configuration.map(|given| given.stream)),
        }
    }

    fn memory(&self) -> MemoryKind {
        let kinds = [
            (Traits::HOST, MemoryKind::Host),
            (Traits::MANAGED, MemoryKind::Managed),
            (Traits::POOL, MemoryKind::Pool),
            (Traits::REGISTERED, MemoryKind::Registered),
            (Traits::IMPORTED, MemoryKind::Imported),
            (Traits::ARRAY, MemoryKind::Array),
            (Traits::PHYSICAL, MemoryKind::Physical),
            (Traits::RESERVED, MemoryKind::Reserved),
            (Traits::MAPPED, MemoryKind::Mapped),
        ];
        self.first_of(&kinds).unwrap_or(MemoryKind::Device)
    }

    fn is_asynchronous(&self) -> bool {
        self.traits.contains(Traits::ASYNCHRONOUS)
    }

    fn first_of<T: Copy>(&self, choices: &[(Traits, T)]) -> Option<T> {
        choices.iter().find(|(wanted, _)| self.traits.contains(*wanted)).map(|(_, choice)| *choice)
    }

    /// The width, the height and the depth.
    fn extent(&self) -> Option<[u64; 3]> {
        if let Some(Argument { value: Value::Extent(extent), .. }) = self.find(Role::Extent) {
            return Some([extent.width, extent.height, extent.depth]);
        }
        Some([self.number(Role::Width)?, self.number(Role::Height).unwrap_or(1), 1])
    }

    fn rows(&self, address: Role, pitch: Role) -> Option<Rows> {
        let pitch = self.number(pitch).unwrap_or(0);
        Some(Rows { address: self.number(address)?, pitch, rows_per_slice: 0, position: [0; 3] })
    }

    fn dim3(&self, role: Role) -> Option<Dim3> {
        let mut values = self.all(role).map(|argument| &argument.value);
        match values.next()? {
            Value::Dim3(whole) => Some(*whole),
            x => {
                let [x, y, z] = [x, values.next()?, values.next()?].map(|it| number(it) as u32);
                Some(Dim3 { x, y, z })
            }
        }
    }

    fn address(&self, role: Role) -> Option<Address> {
        self.number(role).map(Address)
    }

    fn number(&self, role: Role) -> Option<u64> {
        self.find(role).map(|argument| number(&argument.value))
    }

    fn written(&self, role: Role) -> Option<&Value> {
        self.find(role)?.written.as_ref()
    }

    fn find(&self, role: Role) -> Option<&Argument> {
        self.all(role).next()
    }

    fn all(&self, wanted: Role) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(move |(role, _)| *role == wanted).map(|(_, argument)| argument)
    }
}

fn number(value: &Value) -> u64 {
    match value {
        Value::Unsigned(number) => *number,
        Value::Address(address) => address.0,
        Value::Handle(handle) => handle.0,
        Value::Enum { number, .. } => *number as u64,
        Value::Bytes(pitched) => pitched_pointer(pitched)[0],
        _ => 0,
    }
}

/// A `hipPitchedPtr`: the address, the pitch, the width, and the rows in a slice.
fn pitched_pointer(bytes: &[u8]) -> [u64; 4] {
    let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    from_words(&Vec::from_iter(words))
}

fn volume(extent: [u64; 3]) -> u64 {
    extent.into_iter().fold(1, u64::saturating_mul)
}
