//! Chooses a series' columns: the only candidate for each part, or the one that the user names.

use super::shape::{Content, Shape};
use super::{Basis, Hints};
use crate::domain::factors::{Kind, Unit};
use crate::domain::text::printable;
use crate::table::heading_key;

const START_NAMES: [&str; 6] = ["time", "datetime", "timestamp", "from", "start", "date"];
const END_WORDS: [&str; 8] = ["until", "to", "end", "ending", "bis", "ende", "fin", "till"];
const UNIT_NAMES: [&str; 5] = ["unit", "units", "uom", "einheit", "unité"];

/// Places in a row.
pub struct Columns {
    pub time: usize,
    pub clock: Option<usize>,
    pub until: Option<usize>,
    pub value: usize,
    pub unit: Option<usize>,
    pub currency: Option<usize>,
    pub basis: Option<Basis>,
}

struct Chooser<'a> {
    shape: &'a Shape,
    contents: Vec<Content>,
    named: Vec<usize>,
}

impl Columns {
    pub fn of(shape: &Shape, hints: &Hints<'_>) -> Result<Self, String> {
        let contents = (0..shape.names.len()).map(|place| shape.content(place)).collect();
        let mut chooser = Chooser { shape, contents, named: Vec::new() };
        chooser.named = hints.columns.iter().map(|name| chooser.find(name)).collect::<Result<_, _>>()?;
        let (time, until) = chooser.times()?;
        let has_clock = shape.cells(time).any(|cell| cell.contains(':'));
        let value = chooser.value(hints)?;
        let holds_units = |place: &usize| shape.cells(*place).next().is_some_and(|cell| Unit::find(cell).is_some());
        let is_unit = |place: &usize| UNIT_NAMES.contains(&chooser.key(*place).as_str()) || holds_units(place);
        let texts = chooser.with(Content::Text);
        Ok(Self {
            clock: chooser.with(Content::Clock).first().copied().filter(|_| !has_clock),
            unit: texts.iter().copied().find(is_unit),
            currency: texts.iter().copied().find(|&place| chooser.key(place) == "currency"),
            basis: chooser.basis(value),
            time,
            until,
            value,
        })
    }
}

impl Chooser<'_> {
    fn key(&self, place: usize) -> String {
        heading_key(&self.shape.names[place])
    }

    fn all(&self) -> Vec<usize> {
        (0..self.contents.len()).collect()
    }

    fn with(&self, content: Content) -> Vec<usize> {
        self.all().into_iter().filter(|&place| self.contents[place] == content).collect()
    }

    fn list(&self, places: &[usize]) -> String {
        let name = |&place: &usize| format!("\"{}\"", self.shape.names[place].chars().take(80).collect::<String>());
        printable(&places.iter().take(30).map(name).collect::<Vec<_>>().join(", "))
    }

    /// By its whole name, else by a part of it.
    fn find(&self, name: &str) -> Result<usize, String> {
        let wanted = heading_key(name);
        let mut found = self.all();
        found.retain(|&place| self.key(place).contains(&wanted));
        narrow(&mut found, |place| self.key(place) == wanted);
        match found[..] {
            [only] => Ok(only),
            [] => Err(format!("it has no column {name:?}; its columns are {}", self.list(&self.all()))),
            _ => Err(format!("--column {name:?} could mean any of {}", self.list(&found))),
        }
    }

    fn only(&self, places: &[usize], part: &str) -> Result<usize, String> {
        match places {
            [only] => Ok(*only),
            [] => Err(format!("no column holds {part}; its columns are {}", self.list(&self.all()))),
            _ => Err(format!("several columns may hold {part}: {}. Choose one with --column NAME", self.list(places))),
        }
    }

    fn times(&self) -> Result<(usize, Option<usize>), String> {
        let is_end = |place: &usize| words(&self.shape.names[*place]).any(|word| END_WORDS.contains(&word.as_str()));
        let (mut ends, mut starts): (Vec<_>, Vec<_>) = self.with(Content::Time).into_iter().partition(is_end);
        if starts.is_empty() && !ends.is_empty() {
            return Err(format!("{} says when each value ends: add a column for when it begins", self.list(&ends)));
        }
        narrow(&mut starts, |place| self.named.contains(&place));
        narrow(&mut starts, |place| self.key(place) == "time");
        narrow(&mut starts, |place| self.key(place).contains("utc"));
        let first_name = START_NAMES.iter().find(|name| starts.iter().any(|&place| self.key(place) == **name));
        narrow(&mut starts, |place| Some(&self.key(place).as_str()) == first_name);
        let time = self.only(&starts, "the time")?;
        narrow(&mut ends, |place| self.key(place).contains("utc") == self.key(time).contains("utc"));
        narrow(&mut ends, |place| self.key(place) == "until");
        Ok((time, ends.first().copied()))
    }

    fn value(&self, hints: &Hints<'_>) -> Result<usize, String> {
        let is_time = |place: usize| matches!(self.contents[place], Content::Time | Content::Clock);
        let named: Vec<_> = self.named.iter().copied().filter(|&place| !is_time(place)).collect();
        if !named.is_empty() {
            return self.only(&named, "the value");
        }
        let mut found = self.all();
        found.retain(|&place| self.contents[place] == Content::Number || self.key(place) == "value");
        if found.iter().any(|&place| self.basis(place).is_some()) || hints.basis.is_some() {
            found.retain(|&place| self.basis(place).is_some_and(|basis| hints.basis.is_none_or(|it| it == basis)));
            return match found[..] {
                [] => Err("it has no column for that --basis".into()),
                _ if hints.kind != Kind::Carbon => Err("it holds carbon intensities".into()),
                [only] => Ok(only),
                _ => Err("it has two intensities: choose with --basis direct or --basis life-cycle".into()),
            };
        }
        narrow(&mut found, |place| self.key(place) == "value");
        let unit = |place: usize| Unit::find(&self.shape.headings[place]);
        narrow(&mut found, |place| unit(place).is_some_and(|unit| unit.kind == hints.kind));
        self.only(&found, "the value")
    }

    /// Electricity Maps has a column for each.
    fn basis(&self, place: usize) -> Option<Basis> {
        let key = self.key(place);
        let is = |word: &str| key == word || (key.starts_with("carbonintensity") && key.ends_with(word));
        (is("direct").then_some(Basis::Direct)).or((is("lifecycle") || is("lca")).then_some(Basis::LifeCycle))
    }
}

/// Keeps the places that pass, if any does.
fn narrow(places: &mut Vec<usize>, passes: impl Fn(usize) -> bool) {
    if places.iter().any(|&place| passes(place)) {
        places.retain(|&place| passes(place));
    }
}

/// In lower case, of `valid_to` and `validTo` alike.
pub fn words(heading: &str) -> impl Iterator<Item = String> {
    let mut spaced = String::new();
    for c in heading.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    let words: Vec<_> = spaced.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect();
    words.into_iter()
}
