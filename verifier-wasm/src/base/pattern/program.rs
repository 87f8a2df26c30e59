//! Turns a pattern's tree into instructions for the search.

use super::{
    class::Class,
    parse::{Edge, Parsed, Repeat, Tree},
};

#[derive(Debug, Clone)]
pub(super) struct Program {
    pub(super) instructions: Vec<Instruction>,
    pub(super) classes: Vec<Class>,
    /// Two for each group's ends, then one for each round of a repeat.
    pub(super) registers: usize,
    /// How many places remember the positions that they have been tried at.
    pub(super) junctions: usize,
    /// With a back-reference, what was captured matters, so a second try can end differently.
    pub(super) has_backreference: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Instruction {
    /// Takes as many characters of the class as it may, and gives them back one by one.
    Take {
        class: usize,
        min: usize,
        max: usize,
    },
    /// The same with no bound. It stops at a position that it has been at before.
    TakeAll {
        class: usize,
        junction: usize,
    },
    Edge(Edge),
    /// Goes on at `first`, and if that fails, at `second`.
    Fork {
        first: usize,
        second: usize,
    },
    Jump(usize),
    /// Fails at a position that it has been at before, since all that follows was tried then.
    Junction(usize),
    Save(usize),
    Forget(usize),
    /// Fails if the register holds this position, so that a repeat of nothing ends.
    Advanced(usize),
    /// Tries the instructions that follow by themselves, and goes on at `next`.
    Look {
        behind: bool,
        negated: bool,
        next: usize,
    },
    Backreference {
        group: usize,
        ignores_case: bool,
    },
    Match,
}

struct Writer<'a> {
    program: Program,
    groups: Vec<String>,
    room: &'a mut usize,
}

impl Program {
    /// `None` if it would take more than `room`.
    pub(super) fn compile(parsed: Parsed, room: &mut usize) -> Option<Self> {
        let Parsed { tree, classes, groups, has_backreference, .. } = parsed;
        let registers = if has_backreference { 2 * groups.len() } else { 0 };
        let program =
            Self { instructions: Vec::new(), classes, registers, junctions: 0, has_backreference };
        let mut writer = Writer { program, groups, room };
        writer.tree(&tree, false)?;
        writer.push(Instruction::Match)?;
        Some(writer.program)
    }
}

impl Writer<'_> {
    fn here(&self) -> usize {
        self.program.instructions.len()
    }

    fn spend(&mut self, amount: usize) -> Option<()> {
        self.room.checked_sub(amount).map(|left| *self.room = left)
    }

    fn push(&mut self, instruction: Instruction) -> Option<()> {
        self.spend(1).map(|()| self.program.instructions.push(instruction))
    }

    /// Keeps a place for an instruction whose target is not known yet.
    fn reserve(&mut self) -> Option<usize> {
        self.push(Instruction::Match).map(|()| self.here() - 1)
    }

    fn fill(&mut self, place: usize, instruction: Instruction) -> Option<()> {
        self.program.instructions.get_mut(place).map(|reserved| *reserved = instruction)
    }

    fn new_junction(&mut self) -> usize {
        self.program.junctions += 1;
        self.program.junctions - 1
    }

    /// Every instruction that offers a choice follows a junction, which keeps the search linear.
    fn junction(&mut self) -> Option<()> {
        let junction = self.new_junction();
        self.push(Instruction::Junction(junction))
    }

    fn tree(&mut self, tree: &Tree, backward: bool) -> Option<()> {
        match tree {
            &Tree::One(class) => self.push(Instruction::Take { class, min: 1, max: 1 }),
            &Tree::Edge(edge) => self.push(Instruction::Edge(edge)),
            Tree::Sequence(terms) => {
                // Even an empty sequence costs, or a repeat of one would be free.
                self.spend(1)?;
                match backward {
                    true => terms.iter().rev().try_for_each(|term| self.tree(term, true)),
                    false => terms.iter().try_for_each(|term| self.tree(term, false)),
                }
            }
            Tree::Choice(choices) => self.choice(choices, backward),
            Tree::Group(group, body) if self.program.has_backreference => {
                self.push(Instruction::Save(2 * group + usize::from(backward)))?;
                self.tree(body, backward)?;
                self.push(Instruction::Save(2 * group + usize::from(!backward)))
            }
            Tree::Group(_, body) => self.tree(body, backward),
            &Tree::Look { behind, negated, ref body } => {
                let look = self.reserve()?;
                self.tree(body, behind)?;
                self.push(Instruction::Match)?;
                self.fill(look, Instruction::Look { behind, negated, next: self.here() })
            }
            Tree::Repeat(body, repeat) => match **body {
                Tree::One(class) if repeat.is_greedy => self.run(class, repeat),
                _ => self.repeat(body, repeat, backward),
            },
            &Tree::Backreference { ref group, ignores_case } => {
                self.spend(self.groups.len())?;
                // Of the groups that share a name, at most one has captured anything.
                let is_meant =
                    |&at: &usize| self.groups.get(at) == Some(group) || group.parse() == Ok(at + 1);
                let meant: Vec<_> = (0..self.groups.len()).filter(is_meant).collect();
                meant.into_iter().try_for_each(|group| {
                    self.push(Instruction::Backreference { group, ignores_case })
                })
            }
        }
    }

    fn choice(&mut self, choices: &[Tree], backward: bool) -> Option<()> {
        let (last, others) = choices.split_last()?;
        if !others.is_empty() {
            self.junction()?;
        }
        let mut exits = Vec::new();
        for choice in others {
            let fork = self.reserve()?;
            self.tree(choice, backward)?;
            exits.push(self.reserve()?);
            self.fill(fork, Instruction::Fork { first: fork + 1, second: self.here() })?;
        }
        self.tree(last, backward)?;
        exits.into_iter().try_for_each(|exit| self.fill(exit, Instruction::Jump(self.here())))
    }

    /// A repeat of one character takes the same few instructions whatever its counts.
    fn run(&mut self, class: usize, &Repeat { min, max, .. }: &Repeat) -> Option<()> {
        if let Some(max) = max {
            self.junction()?;
            return self.push(Instruction::Take { class, min, max });
        }
        let junction = self.new_junction();
        self.push(Instruction::Take { class, min, max: min })?;
        self.push(Instruction::TakeAll { class, junction })
    }

    fn repeat(&mut self, body: &Tree, repeat: &Repeat, backward: bool) -> Option<()> {
        let round = |writer: &mut Self| {
            if writer.program.has_backreference {
                let registers = 2 * repeat.groups.start..2 * repeat.groups.end;
                registers.into_iter().try_for_each(|at| writer.push(Instruction::Forget(at)))?;
            }
            writer.tree(body, backward)
        };
        (0..repeat.min).try_for_each(|_| round(self))?;
        let (start, register, mut forks) = (self.here(), self.program.registers, Vec::new());
        self.program.registers += usize::from(self.program.has_backreference);
        for _ in 0..repeat.max.map_or(1, |max| max - repeat.min) {
            self.junction()?;
            forks.push(self.reserve()?);
            // Without a back-reference, the junction ends a repeat of nothing.
            if self.program.has_backreference {
                self.push(Instruction::Save(register))?;
                round(self)?;
                self.push(Instruction::Advanced(register))?;
            } else {
                round(self)?;
            }
        }
        if repeat.max.is_none() {
            self.push(Instruction::Jump(start))?;
        }
        forks.into_iter().try_for_each(|fork| {
            let (more, done) = (fork + 1, self.here());
            let (first, second) = if repeat.is_greedy { (more, done) } else { (done, more) };
            self.fill(fork, Instruction::Fork { first, second })
        })
    }
}
