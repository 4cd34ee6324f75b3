create table reeve_schema (version integer not null);
insert into reeve_schema values (0);

-- Queues leave many dead rows, which every scan of a queue has to pass.
create table reeve_records (key bytea primary key, value bytea not null) with (
    fillfactor = 90,
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_cost_delay = 0
);

-- One call is one whole commit, so a host that stalls holds no lock. A null value is an absent record.
create function reeve_commit(check_keys bytea[], check_values bytea[], write_keys bytea[], write_values bytea[])
returns boolean language plpgsql as $$
declare
    space integer := 'reeve_records'::regclass::oid::integer;
    item record;
begin
    -- A row lock cannot cover an absent key. These are few enough for the server's table of locks, and
    -- they are taken in order, so no two commits deadlock.
    for item in
        select (get_byte(sha256(key), 0) * 256 + get_byte(sha256(key), 1)) % 1024 as bucket, bool_or(writes) as writes
        from (select unnest(check_keys), false union all select unnest(write_keys), true) as touched (key, writes)
        group by 1 order by 1
    loop
        if item.writes then
            perform pg_advisory_xact_lock(space, item.bucket);
        else
            perform pg_advisory_xact_lock_shared(space, item.bucket);
        end if;
    end loop;

    if exists (
        select from unnest(check_keys, check_values) as expected (key, value)
        where expected.value is distinct from (select value from reeve_records where key = expected.key)
    ) then
        return false;
    end if;

    for item in select * from unnest(write_keys, write_values) as written (key, value) loop
        if item.value is null then
            delete from reeve_records where key = item.key;
        else
            insert into reeve_records values (item.key, item.value)
            on conflict (key) do update set value = excluded.value;
        end if;
    end loop;
    return true;
end $$;
