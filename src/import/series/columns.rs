//! Chooses a series' columns: the only candidate for each part, or the one that the user names.

use super::shape::{Content, TableShape};
use super::{Basis, Hints};
use crate::domain::factors::{Kind, Unit};
use crate::domain::text::printable;
use crate::table::heading_key;

const START_NAMES: [&str; 6] = ["time", "datetime", "timestamp", "from", "start", "date"];
const END_NAMES: [&str; 3] = ["until", "to", "end"];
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
    shape: &'a TableShape,
    contents: Vec<Content>,
    named: Vec<usize>,
}

impl Columns {
    pub fn of(shape: &TableShape, hints: &Hints<'_>) -> Result<Self, String> {
        let contents = (0..shape.names.len()).map(|place| shape.content(place)).collect();
        let mut chooser = Chooser { shape, contents, named: Vec::new() };
        chooser.named = hints.columns.iter().map(|name| chooser.find(name)).collect::<Result<_, _>>()?;
        let (time, until) = chooser.times()?;
        let value = chooser.value(hints)?;
        let holds_units = |place: usize| shape.cells(place).take(50).all(|cell| is_only_a_unit(cell, hints.kind));
        let is_unit = |&place: &usize| UNIT_NAMES.contains(&chooser.key(place).as_str()) || holds_units(place);
        let texts = chooser.with(Content::Text);
        Ok(Self {
            clock: chooser.clock(time, until)?,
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

    fn has_hours(&self, place: usize) -> bool {
        self.shape.cells(place).any(|cell| cell.contains(':'))
    }

    /// A bare date that stands in row after row, and so needs a time of day.
    fn repeats(&self, place: usize) -> bool {
        let cells = self.shape.cells(place);
        !self.has_hours(place) && cells.clone().zip(cells.skip(1)).any(|(one, next)| one == next)
    }

    fn is_end(&self, place: usize) -> bool {
        let key = self.key(place);
        words(&self.shape.names[place]).any(|word| END_WORDS.contains(&word.as_str()))
            || ["endtime", "enddate"].iter().any(|word| key.contains(word))
            // Australia's market stamps each price with its end. Britain's has a bare date under that heading.
            || (key == "settlementdate" && self.has_hours(place))
    }

    /// Under the plain headings, such as `from,value`, other columns are notes.
    fn is_plain(&self, time: usize) -> bool {
        START_NAMES.contains(&self.key(time).as_str())
            && !self.repeats(time)
            && self.all().into_iter().any(|place| self.key(place) == "value")
    }

    fn only_ends(&self, ends: &[usize]) -> String {
        format!("{} says when each value ends: add a column for when it begins", self.list(ends))
    }

    fn times(&self) -> Result<(usize, Option<usize>), String> {
        let (mut ends, mut starts): (Vec<_>, Vec<_>) =
            self.with(Content::Time).into_iter().partition(|&place| self.is_end(place));
        if starts.is_empty() && !ends.is_empty() {
            return Err(self.only_ends(&ends));
        }
        let is_utc = |place: usize| names_utc(&self.shape.names[place]);
        narrow(&mut starts, |place| self.named.contains(&place));
        narrow(&mut starts, |place| !self.repeats(place));
        narrow(&mut starts, |place| self.key(place) == "time");
        narrow(&mut starts, |place| self.key(place) == "datetimeutc");
        narrow(&mut starts, |place| self.is_plain(place));
        narrow(&mut starts, is_utc);
        let first_name = START_NAMES.iter().find(|name| starts.iter().any(|&place| self.key(place) == **name));
        narrow(&mut starts, |place| Some(&self.key(place).as_str()) == first_name);
        let time = self.only(&starts, "the time")?;
        // The first rows may all lack their end.
        ends.extend(self.with(Content::Nothing).into_iter().filter(|&it| END_NAMES.contains(&self.key(it).as_str())));
        narrow(&mut ends, |place| is_utc(place) == is_utc(time));
        for name in END_NAMES {
            narrow(&mut ends, |place| self.key(place) == name);
        }
        Ok((time, ends.first().copied()))
    }

    fn clock(&self, time: usize, until: Option<usize>) -> Result<Option<usize>, String> {
        if self.has_hours(time) {
            return Ok(None);
        }
        let mut clocks = self.with(Content::Clock);
        clocks.retain(|&place| !self.is_plain(time) || self.key(place) == "time" || self.named.contains(&place));
        let (mut ends, mut starts): (Vec<_>, Vec<_>) = clocks.into_iter().partition(|&place| self.is_end(place));
        ends.extend(until.filter(|&until| self.repeats(time) && self.has_hours(until)));
        narrow(&mut starts, |place| self.named.contains(&place));
        match (starts.is_empty(), ends.is_empty()) {
            (true, true) => Ok(None),
            (true, false) => Err(self.only_ends(&ends)),
            (false, _) => self.only(&starts, "the time of day").map(Some),
        }
    }

    fn value(&self, hints: &Hints<'_>) -> Result<usize, String> {
        let is_time = |place: usize| matches!(self.contents[place], Content::Time | Content::Clock);
        let named: Vec<_> = self.named.iter().copied().filter(|&place| !is_time(place)).collect();
        if !named.is_empty() {
            return self.only(&named, "the value");
        }
        let mut found = self.all();
        let fits = |place: usize| Unit::find(&self.shape.headings[place]).is_some_and(|unit| unit.kind == hints.kind);
        // The first rows may all lack their value, and then no other column of numbers may take its place.
        found.retain(|&place| match self.contents[place] {
            Content::Number => true,
            Content::Nothing if fits(place) || self.basis(place).is_some() => true,
            _ => self.key(place) == "value",
        });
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
        narrow(&mut found, fits);
        narrow(&mut found, |place| self.contents[place] == Content::Number);
        self.only(&found, "the value")
    }

    /// Electricity Maps has a column for each.
    fn basis(&self, place: usize) -> Option<Basis> {
        let key = self.key(place);
        let is = |word: &str| key == word || (key.starts_with("carbonintensity") && key.ends_with(word));
        (is("direct").then_some(Basis::Direct)).or((is("lifecycle") || is("lca")).then_some(Basis::LifeCycle))
    }
}

/// And no note that mentions one, such as `from 90 EUR/MWh`.
fn is_only_a_unit(cell: &str, kind: Kind) -> bool {
    let has_amount = words(cell).any(|word| word.parse::<u64>().is_ok());
    !has_amount && Unit::find(cell).is_some_and(|unit| unit.kind == kind || cell.contains('/'))
}

pub fn names_utc(heading: &str) -> bool {
    heading_key(heading).ends_with("utc") || words(heading).any(|word| word == "utc" || word == "gmt")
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
