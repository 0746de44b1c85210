"""The columns of the information_schema tables that the proxy answers, typed as MySQL 8.4 types them."""

import re
from functools import cache

from sqlweir_policy.catalog.schema import ColumnSchema

# A column is its name, its type, perhaps one of _COLLATIONS, and `?` if it may be NULL.
# The type `name` is that of a database's or table's name, whose collation follows lower_case_table_names.
LAYOUTS = {
    "CHARACTER_SETS": """
        CHARACTER_SET_NAME varchar(64); DEFAULT_COLLATE_NAME varchar(64); DESCRIPTION varchar(2048); MAXLEN int unsigned
    """,
    "CHECK_CONSTRAINTS": """
        CONSTRAINT_CATALOG name; CONSTRAINT_SCHEMA name; CONSTRAINT_NAME varchar(64) lower; CHECK_CLAUSE longtext bin
    """,
    "COLLATIONS": """
        COLLATION_NAME varchar(64); CHARACTER_SET_NAME varchar(64); ID bigint unsigned; IS_DEFAULT varchar(3);
        IS_COMPILED varchar(3); SORTLEN int unsigned; PAD_ATTRIBUTE enum('PAD SPACE','NO PAD') bin
    """,
    "COLLATION_CHARACTER_SET_APPLICABILITY": """
        COLLATION_NAME varchar(64); CHARACTER_SET_NAME varchar(64)
    """,
    "COLUMNS": """
        TABLE_CATALOG name; TABLE_SCHEMA name; TABLE_NAME name; COLUMN_NAME varchar(64) lower?;
        ORDINAL_POSITION int unsigned; COLUMN_DEFAULT text bin?; IS_NULLABLE varchar(3); DATA_TYPE longtext bin?;
        CHARACTER_MAXIMUM_LENGTH bigint?; CHARACTER_OCTET_LENGTH bigint?; NUMERIC_PRECISION bigint unsigned?;
        NUMERIC_SCALE bigint unsigned?; DATETIME_PRECISION int unsigned?; CHARACTER_SET_NAME varchar(64)?;
        COLLATION_NAME varchar(64)?; COLUMN_TYPE mediumtext bin; COLUMN_KEY enum('','PRI','UNI','MUL') bin;
        EXTRA varchar(256)?; PRIVILEGES varchar(154)?; COLUMN_COMMENT text bin; GENERATION_EXPRESSION longtext bin;
        SRS_ID int unsigned?
    """,
    "COLUMN_PRIVILEGES": """
        GRANTEE varchar(292); TABLE_CATALOG varchar(512); TABLE_SCHEMA varchar(64); TABLE_NAME varchar(64);
        COLUMN_NAME varchar(64); PRIVILEGE_TYPE varchar(64); IS_GRANTABLE varchar(3)
    """,
    "ENGINES": """
        ENGINE varchar(64); SUPPORT varchar(8); COMMENT varchar(80); TRANSACTIONS varchar(3)?; XA varchar(3)?;
        SAVEPOINTS varchar(3)?
    """,
    "EVENTS": """
        EVENT_CATALOG name; EVENT_SCHEMA name; EVENT_NAME varchar(64); DEFINER varchar(288) bin;
        TIME_ZONE varchar(64) bin; EVENT_BODY varchar(3); EVENT_DEFINITION longtext bin; EVENT_TYPE varchar(9);
        EXECUTE_AT datetime?; INTERVAL_VALUE varchar(256)?; INTERVAL_FIELD char(18) bin?; SQL_MODE char(255) bin;
        STARTS datetime?; ENDS datetime?; STATUS varchar(21) bin; ON_COMPLETION varchar(12); CREATED timestamp;
        LAST_ALTERED timestamp; LAST_EXECUTED datetime?; EVENT_COMMENT varchar(2048) bin; ORIGINATOR int unsigned;
        CHARACTER_SET_CLIENT varchar(64); COLLATION_CONNECTION varchar(64); DATABASE_COLLATION varchar(64)
    """,
    "KEYWORDS": """
        WORD varchar(128) mb4?; RESERVED int?
    """,
    "KEY_COLUMN_USAGE": """
        CONSTRAINT_CATALOG name; CONSTRAINT_SCHEMA name; CONSTRAINT_NAME varchar(64) lower?; TABLE_CATALOG name;
        TABLE_SCHEMA name; TABLE_NAME name; COLUMN_NAME varchar(64) lower?; ORDINAL_POSITION int unsigned;
        POSITION_IN_UNIQUE_CONSTRAINT int unsigned?; REFERENCED_TABLE_SCHEMA name?; REFERENCED_TABLE_NAME name?;
        REFERENCED_COLUMN_NAME varchar(64) lower?
    """,
    "PARAMETERS": """
        SPECIFIC_CATALOG name; SPECIFIC_SCHEMA name; SPECIFIC_NAME varchar(64); ORDINAL_POSITION bigint unsigned;
        PARAMETER_MODE varchar(5) bin?; PARAMETER_NAME varchar(64)?; DATA_TYPE longtext bin?;
        CHARACTER_MAXIMUM_LENGTH bigint?; CHARACTER_OCTET_LENGTH bigint?; NUMERIC_PRECISION int unsigned?;
        NUMERIC_SCALE bigint?; DATETIME_PRECISION int unsigned?; CHARACTER_SET_NAME varchar(64)?;
        COLLATION_NAME varchar(64)?; DTD_IDENTIFIER mediumtext bin; ROUTINE_TYPE enum('FUNCTION','PROCEDURE') bin
    """,
    "PARTITIONS": """
        TABLE_CATALOG name; TABLE_SCHEMA name; TABLE_NAME name; PARTITION_NAME varchar(64) lower?;
        SUBPARTITION_NAME varchar(64) lower?; PARTITION_ORDINAL_POSITION int unsigned?;
        SUBPARTITION_ORDINAL_POSITION int unsigned?; PARTITION_METHOD varchar(13)?; SUBPARTITION_METHOD varchar(13)?;
        PARTITION_EXPRESSION varchar(2048) bin?; SUBPARTITION_EXPRESSION varchar(2048) bin?;
        PARTITION_DESCRIPTION text bin?; TABLE_ROWS bigint unsigned?; AVG_ROW_LENGTH bigint unsigned?;
        DATA_LENGTH bigint unsigned?; MAX_DATA_LENGTH bigint unsigned?; INDEX_LENGTH bigint unsigned?;
        DATA_FREE bigint unsigned?; CREATE_TIME timestamp?; UPDATE_TIME datetime?; CHECK_TIME datetime?;
        CHECKSUM bigint?; PARTITION_COMMENT text bin; NODEGROUP varchar(256)?; TABLESPACE_NAME varchar(268) bin?
    """,
    "PLUGINS": """
        PLUGIN_NAME varchar(64); PLUGIN_VERSION varchar(20); PLUGIN_STATUS varchar(10); PLUGIN_TYPE varchar(80);
        PLUGIN_TYPE_VERSION varchar(20); PLUGIN_LIBRARY varchar(64)?; PLUGIN_LIBRARY_VERSION varchar(20)?;
        PLUGIN_AUTHOR varchar(64)?; PLUGIN_DESCRIPTION varchar(65535)?; PLUGIN_LICENSE varchar(80)?;
        LOAD_OPTION varchar(64)
    """,
    "REFERENTIAL_CONSTRAINTS": """
        CONSTRAINT_CATALOG name; CONSTRAINT_SCHEMA name; CONSTRAINT_NAME varchar(64) lower?;
        UNIQUE_CONSTRAINT_CATALOG name; UNIQUE_CONSTRAINT_SCHEMA name; UNIQUE_CONSTRAINT_NAME varchar(64) lower?;
        MATCH_OPTION enum('NONE','PARTIAL','FULL') bin;
        UPDATE_RULE enum('NO ACTION','RESTRICT','CASCADE','SET NULL','SET DEFAULT') bin;
        DELETE_RULE enum('NO ACTION','RESTRICT','CASCADE','SET NULL','SET DEFAULT') bin; TABLE_NAME name;
        REFERENCED_TABLE_NAME name
    """,
    "ROUTINES": """
        SPECIFIC_NAME varchar(64); ROUTINE_CATALOG name; ROUTINE_SCHEMA name; ROUTINE_NAME varchar(64);
        ROUTINE_TYPE enum('FUNCTION','PROCEDURE') bin; DATA_TYPE longtext bin?; CHARACTER_MAXIMUM_LENGTH bigint?;
        CHARACTER_OCTET_LENGTH bigint?; NUMERIC_PRECISION int unsigned?; NUMERIC_SCALE int unsigned?;
        DATETIME_PRECISION int unsigned?; CHARACTER_SET_NAME varchar(64)?; COLLATION_NAME varchar(64)?;
        DTD_IDENTIFIER longtext bin?; ROUTINE_BODY varchar(8); ROUTINE_DEFINITION longtext bin?;
        EXTERNAL_NAME varbinary(0)?; EXTERNAL_LANGUAGE varchar(64) bin; PARAMETER_STYLE varchar(3);
        IS_DETERMINISTIC varchar(3);
        SQL_DATA_ACCESS enum('CONTAINS SQL','NO SQL','READS SQL DATA','MODIFIES SQL DATA') bin; SQL_PATH varbinary(0)?;
        SECURITY_TYPE enum('DEFAULT','INVOKER','DEFINER') bin; CREATED timestamp; LAST_ALTERED timestamp;
        SQL_MODE char(255) bin; ROUTINE_COMMENT text bin; DEFINER varchar(288) bin; CHARACTER_SET_CLIENT varchar(64);
        COLLATION_CONNECTION varchar(64); DATABASE_COLLATION varchar(64)
    """,
    "SCHEMATA": """
        CATALOG_NAME name; SCHEMA_NAME name; DEFAULT_CHARACTER_SET_NAME varchar(64); DEFAULT_COLLATION_NAME varchar(64);
        SQL_PATH varbinary(0)?; DEFAULT_ENCRYPTION enum('NO','YES') bin
    """,
    "SCHEMA_PRIVILEGES": """
        GRANTEE varchar(292); TABLE_CATALOG varchar(512); TABLE_SCHEMA varchar(64); PRIVILEGE_TYPE varchar(64);
        IS_GRANTABLE varchar(3)
    """,
    "STATISTICS": """
        TABLE_CATALOG name; TABLE_SCHEMA name; TABLE_NAME name; NON_UNIQUE int; INDEX_SCHEMA name;
        INDEX_NAME varchar(64) lower?; SEQ_IN_INDEX int unsigned; COLUMN_NAME varchar(64) lower?; COLLATION varchar(1)?;
        CARDINALITY bigint?; SUB_PART bigint?; PACKED varbinary(0)?; NULLABLE varchar(3); INDEX_TYPE varchar(11) bin;
        COMMENT varchar(8); INDEX_COMMENT varchar(2048) bin; IS_VISIBLE varchar(3); EXPRESSION longtext bin?
    """,
    "TABLES": """
        TABLE_CATALOG name; TABLE_SCHEMA name; TABLE_NAME name; TABLE_TYPE enum('BASE TABLE','VIEW','SYSTEM VIEW') bin;
        ENGINE varchar(64)?; VERSION int?;
        ROW_FORMAT enum('Fixed','Dynamic','Compressed','Redundant','Compact','Paged') bin?; TABLE_ROWS bigint unsigned?;
        AVG_ROW_LENGTH bigint unsigned?; DATA_LENGTH bigint unsigned?; MAX_DATA_LENGTH bigint unsigned?;
        INDEX_LENGTH bigint unsigned?; DATA_FREE bigint unsigned?; AUTO_INCREMENT bigint unsigned?;
        CREATE_TIME timestamp?; UPDATE_TIME datetime?; CHECK_TIME datetime?; TABLE_COLLATION varchar(64)?;
        CHECKSUM bigint?; CREATE_OPTIONS varchar(256)?; TABLE_COMMENT text?
    """,
    "TABLE_CONSTRAINTS": """
        CONSTRAINT_CATALOG name; CONSTRAINT_SCHEMA name; CONSTRAINT_NAME varchar(64) lower?; TABLE_SCHEMA name;
        TABLE_NAME name; CONSTRAINT_TYPE varchar(11) bin; ENFORCED varchar(3) bin
    """,
    "TABLE_PRIVILEGES": """
        GRANTEE varchar(292); TABLE_CATALOG varchar(512); TABLE_SCHEMA varchar(64); TABLE_NAME varchar(64);
        PRIVILEGE_TYPE varchar(64); IS_GRANTABLE varchar(3)
    """,
    "TRIGGERS": """
        TRIGGER_CATALOG name; TRIGGER_SCHEMA name; TRIGGER_NAME varchar(64);
        EVENT_MANIPULATION enum('INSERT','UPDATE','DELETE') bin; EVENT_OBJECT_CATALOG name; EVENT_OBJECT_SCHEMA name;
        EVENT_OBJECT_TABLE name; ACTION_ORDER int unsigned; ACTION_CONDITION varbinary(0)?;
        ACTION_STATEMENT longtext bin; ACTION_ORIENTATION varchar(3); ACTION_TIMING enum('BEFORE','AFTER') bin;
        ACTION_REFERENCE_OLD_TABLE varbinary(0)?; ACTION_REFERENCE_NEW_TABLE varbinary(0)?;
        ACTION_REFERENCE_OLD_ROW varchar(3); ACTION_REFERENCE_NEW_ROW varchar(3); CREATED timestamp(2);
        SQL_MODE char(255) bin; DEFINER varchar(288) bin; CHARACTER_SET_CLIENT varchar(64);
        COLLATION_CONNECTION varchar(64); DATABASE_COLLATION varchar(64)
    """,
    "USER_PRIVILEGES": """
        GRANTEE varchar(292); TABLE_CATALOG varchar(512); PRIVILEGE_TYPE varchar(64); IS_GRANTABLE varchar(3)
    """,
    "VIEWS": """
        TABLE_CATALOG name; TABLE_SCHEMA name; TABLE_NAME name; VIEW_DEFINITION longtext bin?;
        CHECK_OPTION enum('NONE','LOCAL','CASCADED') bin?; IS_UPDATABLE enum('NO','YES') bin?;
        DEFINER varchar(288) bin?; SECURITY_TYPE varchar(7) bin?; CHARACTER_SET_CLIENT varchar(64);
        COLLATION_CONNECTION varchar(64)
    """,
}

_COLLATIONS = {
    None: "utf8mb3_general_ci",
    "bin": "utf8mb3_bin",
    "lower": "utf8mb3_tolower_ci",
    "mb4": "utf8mb4_0900_ai_ci",
}
_TYPE = re.compile(r"(?P<type>(?P<kind>\w+)(?:\((?P<size>.*)\))?(?: unsigned)?)(?: (?P<collation>\w+))?(?P<null>\?)?")
_TEXT_LENGTHS = {"text": 2**16 - 1, "mediumtext": 2**24 - 1, "longtext": 2**32 - 1}
_DIGITS = {"int": 10, "int unsigned": 10, "bigint": 19, "bigint unsigned": 20}


@cache
def layout(table: str, folds_table_names: bool = False) -> tuple[ColumnSchema, ...]:
    name_type = "varchar(64) lower" if folds_table_names else "varchar(64) bin"
    definitions = re.sub(r"\bname\b", name_type, LAYOUTS[table]).split(";")
    return tuple(column(*definition.strip().split(" ", 1)) for definition in definitions)


def column(name: str, definition: str) -> ColumnSchema:
    """The column that a definition such as `varchar(64) bin?` describes."""
    parts = _TYPE.fullmatch(definition)
    assert parts, definition
    kind, size = parts["kind"], parts["size"]
    if kind == "enum":
        length: int | None = max(map(len, size[1:-1].split("','")))
    else:
        length = int(size) if kind in ("char", "varchar", "varbinary") else _TEXT_LENGTHS.get(kind)
    collation = None if length is None or kind == "varbinary" else _COLLATIONS[parts["collation"]]
    digits = _DIGITS.get(parts["type"])
    return ColumnSchema(
        name,
        kind,
        parts["type"],
        nullable=bool(parts["null"]),
        charset=collation and collation.partition("_")[0],
        collation=collation,
        max_length=length,
        precision=digits,
        scale=digits and 0,
        datetime_precision=int(size or 0) if kind in ("datetime", "timestamp") else None,
    )
