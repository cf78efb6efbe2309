//! Counted loops, and values that are linear in their counters.

use smallvec::SmallVec;

use super::{Cfg, Loop};
use crate::ir::{BinaryOp, Block, Cond, Graph, Op, Type, Value};

/// `for (int counter = start; counter COND limit; counter += stride)`, with the test ending the header.
///
/// The counter may wrap, unless [`CountedLoop::never_wraps`] or a guard before the loop says that it cannot.
#[derive(Clone, Copy, Debug)]
pub struct CountedLoop {
    pub preheader: Block,
    pub header: Block,
    /// The header's successors inside and outside the loop. Other blocks may leave the loop too.
    pub body: Block,
    pub exit: Block,
    pub latch: Block,
    /// An `I32` phi of the header.
    pub counter: Value,
    /// `counter + stride`
    pub next: Value,
    pub start: Value,
    /// Invariant.
    pub limit: Value,
    pub stride: i32,
    /// `Lt` or `Le` if the stride is positive, else `Gt` or `Ge`.
    pub cond: Cond,
}

/// `scale * counter + constant + the sum of factor * invariant`, modulo 2^32.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    pub scale: i32,
    pub constant: i32,
    /// Sorted by value.
    pub terms: SmallVec<[(Value, i32); 2]>,
}

impl Linear {
    /// Computes all but the counter's part, at the end of a block before the loop.
    pub fn offset(&self, graph: &mut Graph, block: Block) -> Value {
        let constant = graph.int(self.constant);
        self.terms.iter().fold(constant, |sum, &(term, factor)| {
            let factor = graph.int(factor);
            let product = graph.append(block, Op::Binary(BinaryOp::Mul), Type::I32, &[term, factor]);
            graph.append(block, Op::Binary(BinaryOp::Add), Type::I32, &[sum, product])
        })
    }
}

impl CountedLoop {
    pub fn of(graph: &Graph, cfg: &Cfg, of: &Loop) -> Option<CountedLoop> {
        CountedLoop::with_any_limit(graph, cfg, of).filter(|counted| cfg.is_invariant(graph, of, counted.limit))
    }

    /// The same, but the limit may change from trip to trip.
    pub fn with_any_limit(graph: &Graph, cfg: &Cfg, of: &Loop) -> Option<CountedLoop> {
        let header = of.header;
        let &[preheader, latch] = &graph[header].preds[..] else { return None };
        let test = graph.terminator(header);
        let (Op::If(cond), &[yes, no]) = (test.op, &graph[header].succs[..]) else { return None };
        let (cond, body, exit) = match (cfg.contains(of, yes), cfg.contains(of, no)) {
            (true, false) => (cond, yes, no),
            (false, true) => (cond.negate(Type::I32), no, yes),
            _ => return None,
        };
        let (cond, counter, limit) = match (graph[test.args[0]].op, graph[test.args[0]].block) == (Op::Phi, header) {
            true => (cond, test.args[0], test.args[1]),
            false => (cond.mirror()?, test.args[1], test.args[0]),
        };
        let phi = &graph[counter];
        if (phi.op, phi.ty, phi.block) != (Op::Phi, Type::I32, header) {
            return None;
        }
        let (start, next) = (phi.args[0], phi.args[1]);
        if graph[next].op != Op::Binary(BinaryOp::Add) || graph[next].args[0] != counter {
            return None;
        }
        let stride = graph.as_constant(graph[next].args[1])? as i32;
        let approaches = match cond {
            Cond::Lt | Cond::Le => stride > 0,
            Cond::Gt | Cond::Ge => stride < 0,
            _ => false,
        };
        (approaches && stride.unsigned_abs() <= 1 << 16).then_some(CountedLoop {
            preheader,
            header,
            body,
            exit,
            latch,
            counter,
            next,
            start,
            limit,
            stride,
            cond,
        })
    }

    /// What to add to the limit to get the furthest value that the counter may have in the body.
    pub fn last_offset(&self) -> i32 {
        match self.cond {
            Cond::Lt => -1,
            Cond::Gt => 1,
            _ => 0,
        }
    }

    /// The furthest limit at which the counter cannot wrap.
    pub fn safe_limit(&self) -> i32 {
        (if self.stride > 0 { i32::MAX } else { i32::MIN }) - (self.stride + self.last_offset())
    }

    pub fn never_wraps(&self, graph: &Graph) -> bool {
        let safe = i64::from(self.safe_limit());
        match graph.as_constant(self.limit) {
            Some(limit) if self.stride > 0 => limit <= safe,
            Some(limit) => limit >= safe,
            None => self.stride + self.last_offset() == 0,
        }
    }

    /// Expresses an `I32` value in terms of the counter.
    pub fn linear(&self, graph: &Graph, cfg: &Cfg, of: &Loop, value: Value) -> Option<Linear> {
        const MOST_NODES: usize = 24;
        let mut sum = Linear::default();
        let mut work: SmallVec<[(Value, i32); 8]> = SmallVec::from_slice(&[(value, 1)]);
        for _ in 0..MOST_NODES {
            let Some((value, factor)) = work.pop() else {
                sum.terms.sort();
                return Some(sum);
            };
            let node = &graph[value];
            let right = node.args.get(1).and_then(|&arg| graph.as_constant(arg)).map(|bits| bits as i32);
            match (node.op, right) {
                _ if value == self.counter => sum.scale = sum.scale.wrapping_add(factor),
                (Op::Const(bits), _) => sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(bits as i32)),
                _ if cfg.is_invariant(graph, of, value) => sum.terms.push((value, factor)),
                (Op::Binary(BinaryOp::Add), _) => work.extend([(node.args[0], factor), (node.args[1], factor)]),
                (Op::Binary(BinaryOp::Sub), _) => {
                    work.extend([(node.args[0], factor), (node.args[1], factor.wrapping_neg())]);
                }
                (Op::Unary(crate::ir::UnaryOp::Neg), _) => work.push((node.args[0], factor.wrapping_neg())),
                (Op::Binary(BinaryOp::Mul), Some(k)) => work.push((node.args[0], factor.wrapping_mul(k))),
                (Op::Binary(BinaryOp::Shl), Some(k)) => work.push((node.args[0], factor.wrapping_shl(k as u32))),
                _ => return None,
            }
        }
        None
    }
}
