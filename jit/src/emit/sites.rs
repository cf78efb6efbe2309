//! Builds the tables that describe the frame at each return address.

use vela_classfile::BasicType;

use crate::compiled::{OnException, RemovedObject, Scope, Site, Slot, Source, Span, Tables};
use crate::ir::{Graph, Op, Type, VirtualObject};
use crate::masm::{Code, Label};
use crate::regalloc::{Instruction, Place};

#[derive(Default)]
pub struct Sites {
    tables: Tables,
    /// The return address and any landing pad of each site.
    labels: Vec<(Label, Option<Label>)>,
    /// As in [`Tables::null_checks`].
    pub null_checks: Vec<[Label; 3]>,
}

fn span_since<T>(start: usize, list: &[T]) -> Span {
    Span { start: start as u32, end: list.len() as u32 }
}

fn basic_type(ty: Type) -> BasicType {
    match ty {
        Type::Void => BasicType::Void,
        Type::I32 => BasicType::Int,
        Type::I64 => BasicType::Long,
        Type::F32 => BasicType::Float,
        Type::F64 => BasicType::Double,
        Type::Ref => BasicType::Reference,
    }
}

impl Sites {
    fn source(&mut self, graph: &Graph, place: Place, objects: &[VirtualObject]) -> Source {
        match place {
            Place::Integer(register) => Source::Integer(register),
            Place::Float(register) => Source::Float(register),
            Place::Slot(words) => Source::Stack(words),
            Place::Constant(value) => match graph[value].op {
                Op::Object(root) => Source::Root(root),
                Op::Const(bits) => i32::try_from(bits).map(Source::Small).unwrap_or_else(|_| {
                    self.tables.constants.push(bits);
                    Source::Constant(self.tables.constants.len() as u32 - 1)
                }),
                _ => Source::Removed(objects.iter().position(|o| o.name == value).expect("a described object") as u32),
            },
            Place::Outgoing(_) | Place::Incoming(_) => unreachable!("no value stays among the arguments"),
        }
    }

    /// Sites are added in the order of their addresses.
    pub fn add(&mut self, graph: &Graph, step: &Instruction, returned: Label, pad: Option<Label>) {
        let node = &graph[step.value];
        let (scopes, objects, references) =
            (self.tables.scopes.len(), self.tables.objects.len(), self.tables.references.len());
        let removed = &graph.states[node.state].objects[..];
        let mut places = step.state.iter();
        let mut add_slot = |this: &mut Sites, index: u32, ty| {
            let source = this.source(graph, *places.next().expect("a place for each value"), removed);
            this.tables.slots.push(Slot { index, ty, source });
        };
        for frame in graph.frames(node.state) {
            let start = self.tables.slots.len();
            for (index, &value) in frame.values.iter().enumerate().filter(|(_, value)| value.is_some()) {
                add_slot(self, index as u32, basic_type(graph[value].ty));
            }
            self.tables.scopes.push(Scope {
                method: frame.method,
                bci: frame.bci as u16,
                resume: frame.resume,
                catches: frame.catches,
                synchronized: frame.synchronized,
                locals: frame.locals,
                stack: frame.stack,
                slots: span_since(start, &self.tables.slots),
            });
            for object in &frame.objects {
                let start = self.tables.slots.len();
                object.fields.iter().for_each(|field| add_slot(self, field.offset as u32, field.ty));
                let fields = span_since(start, &self.tables.slots);
                self.tables.objects.push(RemovedObject { class: object.class, length: object.length, fields });
            }
        }
        for &place in &step.references {
            let source = self.source(graph, place, &[]);
            self.tables.references.push(source);
        }
        let catches = graph.frames(node.state).any(|frame| frame.catches);
        self.tables.sites.push(Site {
            offset: 0,
            scopes: span_since(scopes, &self.tables.scopes),
            references: span_since(references, &self.tables.references),
            objects: span_since(objects, &self.tables.objects),
            on_exception: if catches { OnException::Deoptimize } else { OnException::Propagate },
            result: basic_type(node.ty),
            result_by_parts: if let Op::CallByParts(class) = node.op { class } else { None },
            trap: if let Op::Guard(_, trap) | Op::PlainIndex(trap) | Op::Deoptimize(trap) = node.op {
                Some(trap)
            } else {
                None
            },
        });
        self.labels.push((returned, pad));
    }

    pub fn finish(mut self, code: &Code) -> Tables {
        for (site, (returned, pad)) in self.tables.sites.iter_mut().zip(self.labels) {
            site.offset = code.offset(returned);
            site.on_exception = pad.map_or(site.on_exception, |pad| OnException::Land(code.offset(pad)));
        }
        self.tables.null_checks = self.null_checks.iter().map(|check| check.map(|at| code.offset(at))).collect();
        self.tables.slots.shrink_to_fit();
        self.tables.scopes.shrink_to_fit();
        self.tables
    }
}
