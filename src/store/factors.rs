//! Carbon, price and PUE factors. They are only ever added, so that an earlier report can be made again.

use rusqlite::params;

use super::{Result, Store};
use crate::domain::factors::{Factor, Factors, Span};
use crate::domain::time::{Interval, Timestamp};
use crate::stored::{self, database};

impl Store {
    /// Gives the factor its number.
    pub fn add_factor(&self, factor: &Factor, spans: &[Span]) -> Result<u32> {
        self.write(|| {
            self.db.execute(
                "INSERT INTO factors (factor) VALUES (?)",
                [stored::to_json::<database::Factor, _>(factor)?],
            )?;
            let number = self.db.last_insert_rowid();
            let mut add = self.db.prepare("INSERT INTO factor_values VALUES (?, ?, ?, ?)")?;
            for span in spans {
                add.execute(params![number, span.during.start.0, span.during.end.0, span.value])?;
            }
            Ok(number as u32)
        })
    }

    /// Oldest first.
    pub fn listed_factors(&self) -> Result<Vec<Factor>> {
        let mut all = self.db.prepare_cached("SELECT number, factor FROM factors ORDER BY number")?;
        all.query_and_then([], |row| {
            Ok(Factor { number: row.get(0)?, ..stored::from_json::<database::Factor, _>(&row.get::<_, String>(1)?)? })
        })?
        .collect()
    }

    /// The factors up to number `last`, each with its values `during` that time.
    pub fn factor_values(&self, last: Option<u32>, during: Interval) -> Result<Vec<(Factor, Vec<Span>)>> {
        // The values of one factor do not overlap, so only the latest that starts before the time can reach into it.
        let mut values = self.db.prepare_cached(
            "SELECT start, end, value FROM factor_values WHERE number = ?1 AND start < ?3 AND end > ?2
                AND start >= ifnull((SELECT max(start) FROM factor_values WHERE number = ?1 AND start <= ?2), ?2)",
        )?;
        let wanted = self.listed_factors()?.into_iter().filter(|factor| last.is_none() || factor.number <= last);
        // A live feed adds thousands of factors a year. Their ends are rounded down to a second.
        let [since, until] = [during.start.plus_seconds(-1.0), during.end].map(|at| at.max(Timestamp(0)).utc());
        let is_near = |factor: &Factor| {
            factor.from.as_ref().is_none_or(|from| *from <= until)
                && factor.until.as_ref().is_none_or(|end| *end >= since)
        };
        let with_values = wanted.map(|factor| {
            if !is_near(&factor) {
                return Ok((factor, Vec::new()));
            }
            let spans = values.query_map(params![factor.number, during.start.0, during.end.0], |row| {
                Ok(Span { during: Interval::new(Timestamp(row.get(0)?), Timestamp(row.get(1)?)), value: row.get(2)? })
            })?;
            Ok((factor, spans.collect::<rusqlite::Result<_>>()?))
        });
        with_values.collect()
    }

    /// All factors, as they hold `during` that time.
    pub fn factors(&self, during: Interval) -> Result<Factors> {
        Ok(Factors::new(self.factor_values(None, during)?))
    }
}
