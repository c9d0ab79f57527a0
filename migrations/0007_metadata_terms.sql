-- Gives the runs of 0.1.0 the terms by which a list finds metadata. Postgres reads no JSON that has a NUL in a string.
UPDATE runs SET terms = terms || array_to_tsvector(ARRAY(
    SELECT '_' || left(encode(sha256(convert_to(key || '=' || (value #>> '{}'), 'UTF8')), 'hex'), 32)
    FROM json_each(regexp_replace(convert_from(head, 'UTF8'), '(?<!\\)((?:\\\\)*)\\u0000', '\1 ', 'g')::json -> 'metadata')
    WHERE json_typeof(value) IN ('string', 'number', 'boolean')))
WHERE position('"metadata":{'::bytea IN head) > 0;
