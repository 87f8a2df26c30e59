//! Applies a compiled schema to a value, counting the work.

use serde_json::{Map, Value};

use super::{
    MAX_NESTING, Schema,
    keyword::Descent,
    node::{Check, Members},
};
use crate::base::{
    Invalid,
    budget::{Budget, Exhausted},
};

/// Past this many faults, no more are described.
const MAX_FAULTS: usize = 100;

type Answer = Result<bool, Exhausted>;

pub(super) fn fits(schema: &Schema, value: &Value) -> Answer {
    Walk::new(schema, false).apply(0, value)
}

/// What is wrong with a value that does not fit, as far as the budget goes.
pub(super) fn faults(schema: &Schema, value: &Value) -> Vec<Invalid> {
    let mut walk = Walk::new(schema, true);
    _ = walk.apply(0, value);
    walk.faults
}

struct Walk<'a> {
    schema: &'a Schema,
    budget: Budget,
    /// The resource of each subschema that is being applied, outermost first.
    scope: Vec<usize>,
    /// The positions of the present value's members or elements that a subschema has passed.
    evaluated: Vec<usize>,
    /// Without it, the first fault ends a subschema and nothing is described.
    explains: bool,
    path: Vec<Descent<'a>>,
    faults: Vec<Invalid>,
}

impl<'a> Walk<'a> {
    fn new(schema: &'a Schema, explains: bool) -> Self {
        let (scope, evaluated, path, faults) = Default::default();
        Self { schema, budget: Budget::new(), scope, evaluated, explains, path, faults }
    }

    fn is_explaining(&self) -> bool {
        self.explains && self.faults.len() < MAX_FAULTS
    }

    fn require(&mut self, holds: bool, complaint: &dyn Fn() -> String) -> Answer {
        if !holds && self.is_explaining() {
            let pointer = self.path.iter().fold(String::new(), |pointer, step| step.from(&pointer));
            let fault = Invalid::at(pointer, complaint());
            self.budget.ticks(fault.pointer.len() * self.path.len() + fault.problem.len())?;
            self.faults.push(fault);
        }
        Ok(holds)
    }

    fn all<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        test: impl Fn(&mut Self, T) -> Answer,
    ) -> Answer {
        let mut holds = true;
        for item in items {
            self.budget.ticks(2)?;
            holds &= test(self, item)?;
            if !holds && !self.is_explaining() {
                break;
            }
        }
        Ok(holds)
    }

    fn apply(&mut self, index: usize, value: &'a Value) -> Answer {
        self.budget.step()?;
        let node = self.schema.nodes.get(index).filter(|_| self.scope.len() < MAX_NESTING);
        let (node, since) = (node.ok_or(Exhausted)?, self.evaluated.len());
        if node.takes_null && value.is_null() {
            return Ok(true);
        }
        self.scope.push(node.resource);
        let holds = self.all(&node.checks, |walk, check| walk.check(check, value, since))?;
        self.scope.pop();
        if !holds {
            self.evaluated.truncate(since);
        }
        Ok(holds)
    }

    /// Applies a subschema whose failure is no fault.
    fn probe(&mut self, index: usize, value: &'a Value) -> Answer {
        let explains = std::mem::take(&mut self.explains);
        self.apply(index, value).inspect(|_| self.explains = explains)
    }

    fn child(
        &mut self,
        index: usize,
        position: usize,
        step: Descent<'a>,
        value: &'a Value,
    ) -> Answer {
        let since = self.evaluated.len();
        self.path.extend(self.explains.then_some(step));
        let holds = self.apply(index, value)?;
        self.path.pop_if(|_| self.explains);
        self.evaluated.truncate(since);
        self.evaluated.extend(self.schema.asks_evaluated.then_some(position));
        Ok(holds)
    }

    fn check(&mut self, check: &'a Check, value: &'a Value, since: usize) -> Answer {
        match (check, value) {
            (Check::Assert(assertion), _) => {
                let holds = assertion.holds(value, &mut self.budget)?;
                self.require(holds, &|| assertion.complaint(value))
            }
            (Check::Reference(target), _) => self.apply(*target, value),
            (Check::DynamicReference(target, anchor), _) => {
                self.budget.ticks(self.scope.len() + anchor.len())?;
                let anchors = self.schema.dynamic_anchors.get(anchor);
                let outermost = self.scope.iter().find_map(|resource| anchors?.get(resource));
                self.apply(*outermost.unwrap_or(target), value)
            }
            (Check::AllOf(all), _) => self.all(all, |walk, &one| walk.apply(one, value)),
            (Check::AnyOf(choices), _) => {
                let enough = if self.schema.asks_evaluated { usize::MAX } else { 1 };
                Ok(self.count_fitting(choices, enough, value)? > 0)
            }
            (Check::OneOf(choices), _) => {
                let count = self.count_fitting(choices, 2, value)?;
                Ok(count > 0
                    && self
                        .require(count == 1, &|| "fits more than one choice of \"oneOf\"".into())?)
            }
            (Check::Not(forbidden), _) => {
                let fits = self.probe(*forbidden, value)?;
                self.require(!fits, &|| "is a value that \"not\" rules out".into())
            }
            (Check::If { test, then, otherwise }, _) => {
                let branch = if self.probe(*test, value)? { then } else { otherwise };
                branch.map_or(Ok(true), |branch| self.apply(branch, value))
            }
            (_, Value::Object(members)) => self.check_object(check, value, members, since),
            (_, Value::Array(elements)) => self.check_array(check, elements, since),
            _ => Ok(true),
        }
    }

    /// If none fits, the faults of every choice are given.
    fn count_fitting(
        &mut self,
        choices: &[usize],
        enough: usize,
        value: &'a Value,
    ) -> Result<usize, Exhausted> {
        let (mut count, faults) = (0, self.faults.len());
        for &choice in choices {
            count += usize::from(self.apply(choice, value)?);
            if count == enough {
                break;
            }
        }
        if count > 0 {
            self.faults.truncate(faults);
        }
        Ok(count)
    }

    fn check_object(
        &mut self,
        check: &'a Check,
        value: &'a Value,
        members: &'a Map<String, Value>,
        since: usize,
    ) -> Answer {
        match check {
            Check::Dependent(name, schema) => {
                self.budget.lookup(name)?;
                Ok(!members.contains_key(name) || self.apply(*schema, value)?)
            }
            Check::Members(schemas) => {
                self.all(members.iter().enumerate(), |walk, (at, (name, member))| {
                    let applying = schemas.applying(name, &mut walk.budget)?;
                    walk.all(applying, |walk, schema| {
                        walk.child(schema, at, Descent::Member(name), member)
                    })
                })
            }
            Check::MemberNames(schema) => self.all(members.keys(), |walk, name| {
                walk.budget.ticks(name.len() / 8)?;
                let (text, mut inner) = (name.as_str().into(), Walk::new(walk.schema, false));
                inner.scope.clone_from(&walk.scope);
                std::mem::swap(&mut inner.budget, &mut walk.budget);
                let holds = inner.apply(*schema, &text)?;
                walk.budget = inner.budget;
                walk.require(holds, &|| format!("may not have a property called \"{name}\""))
            }),
            Check::UnevaluatedMembers(schema) => {
                let members = members.iter().map(|(name, member)| (Descent::Member(name), member));
                self.unevaluated(*schema, members.collect(), since)
            }
            _ => Ok(true),
        }
    }

    fn check_array(&mut self, check: &'a Check, elements: &'a [Value], since: usize) -> Answer {
        let placed = elements.iter().enumerate();
        match *check {
            Check::Elements { ref first, rest } => {
                let applying =
                    placed.map_while(|(at, one)| Some((first.get(at).copied().or(rest)?, at, one)));
                self.all(applying, |walk, (schema, at, one)| {
                    walk.child(schema, at, Descent::Element(at), one)
                })
            }
            Check::Contains { schema, min, max, evaluates } => {
                let mut count = 0;
                for (at, element) in placed {
                    let before = self.evaluated.len();
                    let fits = self.probe(schema, element)?;
                    self.evaluated.truncate(before);
                    self.evaluated.extend((fits && evaluates).then_some(at));
                    count += usize::from(fits);
                }
                self.require((min..=max).contains(&count), &|| {
                    let (extreme, limit) = if count < min { ("least", min) } else { ("most", max) };
                    format!("must have at {extreme} {limit} items that fit \"contains\", but has {count}")
                })
            }
            Check::UnevaluatedElements(schema) => self.unevaluated(
                schema,
                placed.map(|(at, one)| (Descent::Element(at), one)).collect(),
                since,
            ),
            _ => Ok(true),
        }
    }

    fn unevaluated(
        &mut self,
        schema: usize,
        children: Vec<(Descent<'a>, &'a Value)>,
        since: usize,
    ) -> Answer {
        self.budget.ticks(children.len() + self.evaluated.len() - since)?;
        let mut left: Vec<_> = children.into_iter().enumerate().map(Some).collect();
        for &position in self.evaluated.get(since..).unwrap_or_default() {
            left.get_mut(position).map(Option::take);
        }
        self.all(left.into_iter().flatten(), |walk, (at, (step, one))| {
            walk.child(schema, at, step, one)
        })
    }
}

impl Members {
    /// The subschemas for the member with this name.
    pub(super) fn applying(
        &self,
        name: &str,
        budget: &mut Budget,
    ) -> Result<impl Iterator<Item = usize> + use<>, Exhausted> {
        budget.lookup(name)?;
        let mut matching = Vec::new();
        for (pattern, schema) in &self.patterned {
            budget.lookup(name)?;
            matching.extend(pattern.finds(name, budget)?.then_some(*schema));
        }
        let named = self.named.get(name).copied().or(self.others.filter(|_| matching.is_empty()));
        Ok(named.into_iter().chain(matching))
    }
}
