//! Runs SQL statements. A ledger batch is written by one statement, with an array parameter for each column.

use std::borrow::Cow;

use futures_util::FutureExt;
use tokio_postgres::types::Type;
use waypost_registry::store::{Batch, StoreFuture, unix_millis};
use waypost_support::sql::{self, Access, Column, Engine, Row, Value};

use crate::pool::{Parameter, Pool, failed};

impl Engine for Pool {
    fn run<'a>(&'a self, _: Access, sql: &'a str, parameters: Row<'a>) -> StoreFuture<'a, Vec<Row<'static>>> {
        Box::pin(async move {
            let rows = self.query(sql, &parameters.into_iter().map(scalar).collect::<Vec<_>>()).await?;
            let read = |row| (0..tokio_postgres::Row::len(row)).map(|at| value(row, at).map_err(failed)).collect();
            rows.iter().map(read).collect()
        })
    }

    fn append<'a>(&'a self, batch: &'a Batch) -> StoreFuture<'a, ()> {
        let progress = [batch.writer, batch.sequence, unix_millis()];
        let mut parameters = progress.map(|number| scalar(Value::Number(number))).into();
        let entries = batch.entries.iter().map(sql::entry_row).collect();
        let entries = insert("waypost_entries", sql::ENTRY_COLUMNS, entries, &mut parameters);
        let mut sql = format!("WITH fresh AS ({})", sql::ADVANCE_WRITER);
        for table in &sql::TOTALS_TABLES {
            let rows = (table.rows)(batch).into_iter().map(Vec::into_iter).collect();
            let insert = insert(table.name, table.columns, rows, &mut parameters);
            sql += &format!(", into_{} AS ({insert} {})", table.name, table.on_conflict());
        }
        sql += &format!(" {entries}");
        async move { self.query(&sql, &parameters).await.map(drop) }.boxed()
    }
}

/// Adds the rows to `parameters`, and returns an `INSERT` that does nothing if the batch is already stored.
fn insert<'a>(
    table: &str,
    columns: &[Column],
    mut rows: Vec<impl Iterator<Item = Value<'a>>>,
    parameters: &mut Vec<Parameter<'a>>,
) -> String {
    let mut arrays = Vec::new();
    for column in columns {
        let values = rows.iter_mut().filter_map(Iterator::next);
        parameters.push(match column {
            Column::Number(_) => (Box::new(values.map(number).collect::<Vec<_>>()), Type::INT8_ARRAY),
            Column::Text(_) => (Box::new(values.map(text).collect::<Vec<_>>()), Type::TEXT_ARRAY),
        });
        arrays.push(format!("${}", parameters.len()));
    }
    let (columns, arrays) = (sql::list(columns), arrays.join(", "));
    format!("INSERT INTO {table} ({columns}) SELECT * FROM UNNEST({arrays}) WHERE EXISTS (SELECT FROM fresh)")
}

fn scalar(value: Value<'_>) -> Parameter<'_> {
    match value {
        Value::Number(number) => (Box::new(number), Type::INT8),
        other => (Box::new(text(other)), Type::TEXT),
    }
}

fn number(value: Value<'_>) -> Option<i64> {
    if let Value::Number(number) = value { Some(number) } else { None }
}

fn text(value: Value<'_>) -> Option<Cow<'_, str>> {
    if let Value::Text(text) = value { Some(text) } else { None }
}

fn value(row: &tokio_postgres::Row, at: usize) -> Result<Value<'static>, tokio_postgres::Error> {
    let value = match *row.columns()[at].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(at)?.map(Value::Number),
        Type::TEXT => row.try_get::<_, Option<String>>(at)?.map(|text| Value::Text(text.into())),
        _ => None,
    };
    Ok(value.unwrap_or(Value::Null))
}
