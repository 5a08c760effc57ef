SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.queuety_apply(calls jsonb, queries jsonb) RETURNS TABLE(found_by integer, found_text text, found_number double precision)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5s'
    AS $$
DECLARE
  args jsonb;
BEGIN
  FOR nth IN 0 .. jsonb_array_length(calls) - 1 LOOP
    args := calls -> nth;
    CASE args ->> 0
      WHEN 'lock' THEN found_text := pg_advisory_xact_lock(hashtextextended('queuety:' || (args ->> 1), 0));
      WHEN 'share' THEN found_text := pg_advisory_xact_lock_shared(hashtextextended('queuety:' || (args ->> 1), 0));
      WHEN 'equal' THEN IF EXISTS (SELECT 1 WHERE coalesce((SELECT queuety_records.value FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT) AND queuety_records.field = CAST(args ->> 2 AS TEXT)), '') != CAST(args ->> 3 AS TEXT)) THEN found_by := -2; RETURN NEXT; RETURN; END IF;
      WHEN 'at_most' THEN IF EXISTS (SELECT 1 WHERE CAST(coalesce((SELECT queuety_records.value FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT) AND queuety_records.field = CAST(args ->> 2 AS TEXT)), '0') AS BIGINT) > CAST(args ->> 3 AS BIGINT)) THEN found_by := -2; RETURN NEXT; RETURN; END IF;
      WHEN 'put' THEN INSERT INTO queuety_records (name, field, value) VALUES (CAST(args ->> 1 AS TEXT), CAST(args ->> 2 AS TEXT), CAST(args ->> 3 AS TEXT)) ON CONFLICT (name, field) DO UPDATE SET value = excluded.value;
      WHEN 'index' THEN INSERT INTO queuety_indexes (name, member, score) VALUES (CAST(args ->> 1 AS TEXT), CAST(args ->> 2 AS TEXT), CAST(args ->> 3 AS DOUBLE PRECISION)) ON CONFLICT (member, name) DO UPDATE SET score = excluded.score;
      WHEN 'unindex' THEN DELETE FROM queuety_indexes WHERE queuety_indexes.name = CAST(args ->> 1 AS TEXT) AND queuety_indexes.member = CAST(args ->> 2 AS TEXT);
      WHEN 'clear' THEN DELETE FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT) AND queuety_records.field = CAST(args ->> 2 AS TEXT);
      WHEN 'add' THEN INSERT INTO queuety_records (name, field, value) VALUES (CAST(args ->> 1 AS TEXT), CAST(args ->> 2 AS TEXT), CAST(args ->> 3 AS TEXT)) ON CONFLICT (name, field) DO UPDATE SET value = CAST(CAST(queuety_records.value AS BIGINT) + CAST(excluded.value AS BIGINT) AS TEXT);
      WHEN 'put_numbered' THEN INSERT INTO queuety_records (name, field, value) SELECT queuety_records.name, queuety_records.field || '/' || queuety_records.value AS anon_1, CAST(args ->> 3 AS TEXT) FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT) AND queuety_records.field = CAST(args ->> 2 AS TEXT) ON CONFLICT (name, field) DO UPDATE SET value = excluded.value;
      WHEN 'drop' THEN DELETE FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT);
      WHEN 'due' THEN found_by := -1; FOR found_text, found_number IN SELECT queuety_indexes.member, queuety_indexes.score FROM queuety_indexes WHERE queuety_indexes.name = CAST(args ->> 1 AS TEXT) AND queuety_indexes.score BETWEEN CAST(args ->> 2 AS DOUBLE PRECISION) AND CAST(args ->> 3 AS DOUBLE PRECISION) ORDER BY queuety_indexes.score, queuety_indexes.member LIMIT CAST(args ->> 4 AS BIGINT) FOR UPDATE SKIP LOCKED LOOP UPDATE queuety_indexes SET score=CAST(args ->> 5 AS DOUBLE PRECISION) WHERE queuety_indexes.name = CAST(args ->> 1 AS TEXT) AND queuety_indexes.member = found_text; RETURN NEXT; END LOOP;
    END CASE;
  END LOOP;
  IF queries <> '[]' THEN RETURN QUERY SELECT * FROM queuety_read(queries); END IF;
END
$$;
CREATE FUNCTION public.queuety_read(calls jsonb) RETURNS TABLE(found_by integer, found_text text, found_number double precision)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5s'
    AS $$
DECLARE
  args jsonb;
BEGIN
  FOR nth IN 0 .. jsonb_array_length(calls) - 1 LOOP
    args := calls -> nth;
    CASE args ->> 0
      WHEN 'get' THEN RETURN QUERY SELECT nth, text_ COLLATE "default", number_ FROM (SELECT coalesce((SELECT queuety_records.value FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT) AND queuety_records.field = CAST(args ->> 2 AS TEXT)), '') AS coalesce_1, CAST(NULL AS DOUBLE PRECISION) AS anon_1) AS q (text_, number_);
      WHEN 'fields' THEN RETURN QUERY SELECT nth, text_ COLLATE "default", number_ FROM (SELECT queuety_records.field, CAST(NULL AS DOUBLE PRECISION) AS anon_1 FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT) ORDER BY queuety_records.field) AS q (text_, number_);
      WHEN 'values' THEN RETURN QUERY SELECT nth, text_ COLLATE "default", number_ FROM (SELECT queuety_records.value, CAST(NULL AS DOUBLE PRECISION) AS anon_1 FROM queuety_records WHERE queuety_records.name = CAST(args ->> 1 AS TEXT) ORDER BY queuety_records.field) AS q (text_, number_);
      WHEN 'rising' THEN RETURN QUERY SELECT nth, text_ COLLATE "default", number_ FROM (SELECT queuety_indexes.member, queuety_indexes.score FROM queuety_indexes WHERE queuety_indexes.name = CAST(args ->> 1 AS TEXT) AND queuety_indexes.score BETWEEN CAST(args ->> 2 AS DOUBLE PRECISION) AND CAST(args ->> 3 AS DOUBLE PRECISION) ORDER BY queuety_indexes.score, queuety_indexes.member LIMIT CAST(args ->> 4 AS BIGINT)) AS q (text_, number_);
      WHEN 'falling' THEN RETURN QUERY SELECT nth, text_ COLLATE "default", number_ FROM (SELECT queuety_indexes.member, queuety_indexes.score FROM queuety_indexes WHERE queuety_indexes.name = CAST(args ->> 1 AS TEXT) AND queuety_indexes.score BETWEEN CAST(args ->> 2 AS DOUBLE PRECISION) AND CAST(args ->> 3 AS DOUBLE PRECISION) ORDER BY queuety_indexes.score DESC, queuety_indexes.member DESC LIMIT CAST(args ->> 4 AS BIGINT)) AS q (text_, number_);
      WHEN 'count' THEN RETURN QUERY SELECT nth, text_ COLLATE "default", number_ FROM (SELECT CAST(NULL AS TEXT) AS anon_1, CAST(count(*) AS DOUBLE PRECISION) AS count_1 FROM queuety_indexes WHERE queuety_indexes.name = CAST(args ->> 1 AS TEXT) AND queuety_indexes.score BETWEEN CAST(args ->> 2 AS DOUBLE PRECISION) AND CAST(args ->> 3 AS DOUBLE PRECISION)) AS q (text_, number_);
    END CASE;
  END LOOP;
  RETURN;
END
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.queuety_indexes (
    name text NOT NULL COLLATE pg_catalog."C",
    member text NOT NULL COLLATE pg_catalog."C",
    score double precision
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE public.queuety_records (
    name text NOT NULL COLLATE pg_catalog."C",
    field text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE public.queuety_schema (
    version integer NOT NULL
);
INSERT INTO public.queuety_indexes VALUES ('slots:celery', 'queuety-201_m__i@localhost/4c085db79cac', 12);
INSERT INTO public.queuety_indexes VALUES ('ids', '8121207d-a5bf-4966-a273-eaf8540e1f58', 2.271668464147444e+15);
INSERT INTO public.queuety_indexes VALUES ('plan-runs:e19100c8d3455eb99f88855c7fc75a55', '8121207d-a5bf-4966-a273-eaf8540e1f58', 0);
INSERT INTO public.queuety_indexes VALUES ('plans', 'failed e19100c8d3455eb99f88855c7fc75a55', 0);
INSERT INTO public.queuety_indexes VALUES ('queues', 'celery', 0);
INSERT INTO public.queuety_indexes VALUES ('ids', '7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 2.195871449575252e+15);
INSERT INTO public.queuety_indexes VALUES ('plan-runs:14f28f368c3e9226e6365b5c45803410', '7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 0);
INSERT INTO public.queuety_indexes VALUES ('plans', 'waiting 14f28f368c3e9226e6365b5c45803410', 0);
INSERT INTO public.queuety_indexes VALUES ('ids', '6fb0c3cb-2531-4c38-a6f1-a71533ba165b', 1.9648798367629e+15);
INSERT INTO public.queuety_indexes VALUES ('plan-runs:20719b7bd185091a928b56953043d7f3', '6fb0c3cb-2531-4c38-a6f1-a71533ba165b', 0);
INSERT INTO public.queuety_indexes VALUES ('plans', 'halfway 20719b7bd185091a928b56953043d7f3', 0);
INSERT INTO public.queuety_indexes VALUES ('runs:running', '6fb0c3cb-2531-4c38-a6f1-a71533ba165b', 1798866635.3881752);
INSERT INTO public.queuety_indexes VALUES ('runs:running:halfway', '6fb0c3cb-2531-4c38-a6f1-a71533ba165b', 1798866635.3881752);
INSERT INTO public.queuety_indexes VALUES ('runs:waiting', '7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 1798866635.3856616);
INSERT INTO public.queuety_indexes VALUES ('runs:waiting:waiting', '7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 1798866635.3856616);
INSERT INTO public.queuety_indexes VALUES ('causes', 'failed tests.store.stored_runs.steps.charge:PermanentError 8121207d-a5bf-4966-a273-eaf8540e1f58', 330567821737212);
INSERT INTO public.queuety_indexes VALUES ('ended:failed', '8121207d-a5bf-4966-a273-eaf8540e1f58', 1798866635.4220874);
INSERT INTO public.queuety_indexes VALUES ('runs:failed', '8121207d-a5bf-4966-a273-eaf8540e1f58', 1798866635.377487);
INSERT INTO public.queuety_indexes VALUES ('runs:failed:failed', '8121207d-a5bf-4966-a273-eaf8540e1f58', 1798866635.377487);
INSERT INTO public.queuety_indexes VALUES ('runs:failed:failed:tests.store.stored_runs.steps.charge:PermanentError', '8121207d-a5bf-4966-a273-eaf8540e1f58', 1798866635.377487);
INSERT INTO public.queuety_indexes VALUES ('timers', 'align 8121207d-a5bf-4966-a273-eaf8540e1f58 2aad374b1be9', 1798866635.4220874);
INSERT INTO public.queuety_indexes VALUES ('running', '6fb0c3cb-2531-4c38-a6f1-a71533ba165b 0f5cf209-6370-4865-a38f-59c291aa0c67 queuety-201_m__i@localhost/4c085db79cac', 1798866635.4253798);
INSERT INTO public.queuety_records VALUES ('workers', 'queuety-201_m__i@localhost/4c085db79cac', '{"seen":1798866635.3404655,"lease":2.0,"queues":["celery"],"steps":["queuety.merge","tests.store.stored_runs.steps.reserve","tests.store.stored_runs.steps.charge","tests.store.stored_runs.steps.pack","tests.store.stored_runs.steps.ship"]}');
INSERT INTO public.queuety_records VALUES ('key:7', 'failed', '8121207d-a5bf-4966-a273-eaf8540e1f58');
INSERT INTO public.queuety_records VALUES ('plan:e19100c8d3455eb99f88855c7fc75a55', 'live', '1');
INSERT INTO public.queuety_records VALUES ('plan:e19100c8d3455eb99f88855c7fc75a55', 'plan', '{"name":"failed","stages":[{"kind":"then","steps":[{"name":"tests.store.stored_runs.steps.reserve"}]},{"kind":"then","steps":[{"name":"tests.store.stored_runs.steps.charge"}]},{"kind":"then","steps":[{"name":"tests.store.stored_runs.steps.ship"}]}]}');
INSERT INTO public.queuety_records VALUES ('jobs:8121207d-a5bf-4966-a273-eaf8540e1f58', '@', '1');
INSERT INTO public.queuety_records VALUES ('run:8121207d-a5bf-4966-a273-eaf8540e1f58', 's0', '{"total":{"__type__":"decimal","__value__":"19.90"},"placed":{"__type__":"datetime","__value__":"2020-01-02T03:04:05+00:00"},"customer":{"__type__":"uuid","__value__":{"hex":"00000000000000000000000000000007"}},"note":"é😀\u0000","file":{"__type__":"queuety.str","__value__":"\"\\udcff.txt\""},"photo":{"__type__":"base64","__value__":"/wA="},"lines":{"__type__":"queuety.dict","__value__":[[1,[{"__type__":"queuety.int","__value__":"0x400000000000000000"},{"__type__":"queuety.float","__value__":"inf"},null]]]},"~3":"a key that is not text"}');
INSERT INTO public.queuety_records VALUES ('key:7', 'waiting', '7cd2229b-96f5-4af2-a32f-10d7cc8928bd');
INSERT INTO public.queuety_records VALUES ('plan:14f28f368c3e9226e6365b5c45803410', 'live', '1');
INSERT INTO public.queuety_records VALUES ('plan:14f28f368c3e9226e6365b5c45803410', 'plan', '{"name":"waiting","stages":[{"kind":"then","steps":[{"name":"tests.store.stored_runs.steps.reserve"}]},{"kind":"wait_for_signal","key":"paid"},{"kind":"then","steps":[{"name":"tests.store.stored_runs.steps.ship"}]}]}');
INSERT INTO public.queuety_records VALUES ('jobs:7cd2229b-96f5-4af2-a32f-10d7cc8928bd', '@', '1');
INSERT INTO public.queuety_records VALUES ('run:7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 's0', '{"total":{"__type__":"decimal","__value__":"19.90"},"placed":{"__type__":"datetime","__value__":"2020-01-02T03:04:05+00:00"},"customer":{"__type__":"uuid","__value__":{"hex":"00000000000000000000000000000007"}},"note":"é😀\u0000","file":{"__type__":"queuety.str","__value__":"\"\\udcff.txt\""},"photo":{"__type__":"base64","__value__":"/wA="},"lines":{"__type__":"queuety.dict","__value__":[[1,[{"__type__":"queuety.int","__value__":"0x400000000000000000"},{"__type__":"queuety.float","__value__":"inf"},null]]]},"~3":"a key that is not text"}');
INSERT INTO public.queuety_records VALUES ('key:7', 'halfway', '6fb0c3cb-2531-4c38-a6f1-a71533ba165b');
INSERT INTO public.queuety_records VALUES ('plan:20719b7bd185091a928b56953043d7f3', 'live', '1');
INSERT INTO public.queuety_records VALUES ('plan:20719b7bd185091a928b56953043d7f3', 'plan', '{"name":"halfway","stages":[{"kind":"parallel","steps":[{"name":"tests.store.stored_runs.steps.reserve"},{"name":"tests.store.stored_runs.steps.pack","options":{"backoff":0.0}}]},{"kind":"then","steps":[{"name":"tests.store.stored_runs.steps.ship"}]}]}');
INSERT INTO public.queuety_records VALUES ('jobs:6fb0c3cb-2531-4c38-a6f1-a71533ba165b', '@', '1');
INSERT INTO public.queuety_records VALUES ('run:6fb0c3cb-2531-4c38-a6f1-a71533ba165b', 's0', '{"total":{"__type__":"decimal","__value__":"19.90"},"placed":{"__type__":"datetime","__value__":"2020-01-02T03:04:05+00:00"},"customer":{"__type__":"uuid","__value__":{"hex":"00000000000000000000000000000007"}},"note":"é😀\u0000","file":{"__type__":"queuety.str","__value__":"\"\\udcff.txt\""},"photo":{"__type__":"base64","__value__":"/wA="},"lines":{"__type__":"queuety.dict","__value__":[[1,[{"__type__":"queuety.int","__value__":"0x400000000000000000"},{"__type__":"queuety.float","__value__":"inf"},null]]]},"~3":"a key that is not text"}');
INSERT INTO public.queuety_records VALUES ('run:6fb0c3cb-2531-4c38-a6f1-a71533ba165b', 'head', '{"format":1,"name":"halfway","plan":"20719b7bd185091a928b56953043d7f3","created":1798866635.3881752,"state":[0,1,545,545,"f8b5d4e6d2b2"],"visit":1,"key":"7"}');
INSERT INTO public.queuety_records VALUES ('results:6fb0c3cb-2531-4c38-a6f1-a71533ba165b:1', 'open', '1');
INSERT INTO public.queuety_records VALUES ('run:7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 's1', '{"reserved":{"__type__":"decimal","__value__":"19.90"}}');
INSERT INTO public.queuety_records VALUES ('history:8121207d-a5bf-4966-a273-eaf8540e1f58', '2.0/1', '{"failure":{"type":"PermanentError","message":"card declined","traceback":"Traceback (most recent call last):\n  File \"tests/store/stored_runs/steps.py\", line 21, in charge\n    raise PermanentError(\"card declined\")\ncelery_queuety.errors.PermanentError: card declined\n","step":"tests.store.stored_runs.steps.charge"},"number":1,"worker":"queuety-201_m__i@localhost/4c085db79cac","started":1798866635.4168243,"ended":1798866635.4220874}');
INSERT INTO public.queuety_records VALUES ('run:8121207d-a5bf-4966-a273-eaf8540e1f58', 's1', '{"reserved":{"__type__":"decimal","__value__":"19.90"}}');
INSERT INTO public.queuety_records VALUES ('jobs:8121207d-a5bf-4966-a273-eaf8540e1f58', '1.0', '{"key":"1.0","step":"tests.store.stored_runs.steps.reserve","visit":1,"status":"completed","attempt":1,"tries":1,"task_id":"85c4f187-c414-4c45-a407-517d49a0003c","queue":"celery","sent":1798866635.377487,"worker":"queuety-201_m__i@localhost/4c085db79cac","started":1798866635.4045353,"ended":1798866635.4168243,"terms":[3,5.0,3600.0,false],"wrote":["reserved"]}');
INSERT INTO public.queuety_records VALUES ('run:7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 'signal/paid', '{"sent":0,"read":0,"waiting":["7cd2229b-96f5-4af2-a32f-10d7cc8928bd"]}');
INSERT INTO public.queuety_records VALUES ('run:7cd2229b-96f5-4af2-a32f-10d7cc8928bd', 'head', '{"format":1,"name":"waiting","plan":"14f28f368c3e9226e6365b5c45803410","created":1798866635.3856616,"state":[0,2,599,663,"80baf86bf423"],"status":"waiting","stage":1,"visit":2,"key":"7"}');
INSERT INTO public.queuety_records VALUES ('jobs:7cd2229b-96f5-4af2-a32f-10d7cc8928bd', '@1', '{"visit":2}');
INSERT INTO public.queuety_records VALUES ('jobs:7cd2229b-96f5-4af2-a32f-10d7cc8928bd', '1.0', '{"key":"1.0","step":"tests.store.stored_runs.steps.reserve","visit":1,"status":"completed","attempt":1,"tries":1,"task_id":"a3df0a38-2c4f-4b0f-a7a6-8e893d7c8ca5","queue":"celery","sent":1798866635.3856616,"worker":"queuety-201_m__i@localhost/4c085db79cac","started":1798866635.406239,"ended":1798866635.4185708,"terms":[3,5.0,3600.0,false],"wrote":["reserved"]}');
INSERT INTO public.queuety_records VALUES ('run:8121207d-a5bf-4966-a273-eaf8540e1f58', 'failure/1', '{"type":"PermanentError","message":"card declined","traceback":"Traceback (most recent call last):\n  File \"tests/store/stored_runs/steps.py\", line 21, in charge\n    raise PermanentError(\"card declined\")\ncelery_queuety.errors.PermanentError: card declined\n","step":"tests.store.stored_runs.steps.charge"}');
INSERT INTO public.queuety_records VALUES ('jobs:6fb0c3cb-2531-4c38-a6f1-a71533ba165b', '1.1', '{"key":"1.1","step":"tests.store.stored_runs.steps.pack","visit":1,"branch":1,"status":"running","attempt":1,"tries":1,"task_id":"0f5cf209-6370-4865-a38f-59c291aa0c67","queue":"celery","sent":1798866635.3881752,"worker":"queuety-201_m__i@localhost/4c085db79cac","started":1798866635.4253798,"terms":[3,0.0,3600.0,false]}');
INSERT INTO public.queuety_records VALUES ('jobs:6fb0c3cb-2531-4c38-a6f1-a71533ba165b', '1.0', '{"key":"1.0","step":"tests.store.stored_runs.steps.reserve","visit":1,"status":"completed","attempt":1,"tries":1,"task_id":"8964e06d-7816-4d3f-a12c-911dac9ff0fa","queue":"celery","sent":1798866635.3881752,"worker":"queuety-201_m__i@localhost/4c085db79cac","started":1798866635.4153674,"ended":1798866635.4304283,"terms":[3,5.0,3600.0,false],"wrote":["reserved"]}');
INSERT INTO public.queuety_records VALUES ('run:8121207d-a5bf-4966-a273-eaf8540e1f58', 'head', '{"format":1,"name":"failed","plan":"e19100c8d3455eb99f88855c7fc75a55","created":1798866635.377487,"state":[0,2,599,663,"91cffc1518d4"],"status":"failed","stage":1,"visit":2,"ended":1798866635.4220874,"failures":1,"cause":"tests.store.stored_runs.steps.charge:PermanentError","needs_person":true,"key":"7"}');
INSERT INTO public.queuety_records VALUES ('jobs:8121207d-a5bf-4966-a273-eaf8540e1f58', '2.0', '{"key":"2.0","step":"tests.store.stored_runs.steps.charge","stage":1,"visit":2,"status":"buried","attempt":1,"tries":1,"setbacks":1,"task_id":"85c4f187-c414-4c45-a407-517d49a0003c","queue":"celery","worker":"queuety-201_m__i@localhost/4c085db79cac","started":1798866635.4168243,"ended":1798866635.4220874,"terms":[3,5.0,3600.0,false]}');
INSERT INTO public.queuety_records VALUES ('results:6fb0c3cb-2531-4c38-a6f1-a71533ba165b:1', 'bytes', '54');
INSERT INTO public.queuety_records VALUES ('results:6fb0c3cb-2531-4c38-a6f1-a71533ba165b:1', 'done', '1');
INSERT INTO public.queuety_records VALUES ('results:6fb0c3cb-2531-4c38-a6f1-a71533ba165b:1', 'done/1', '0 {"reserved":{"__type__":"decimal","__value__":"19.90"}}');
INSERT INTO public.queuety_schema VALUES (1);
ALTER TABLE ONLY public.queuety_indexes
    ADD CONSTRAINT queuety_indexes_pkey PRIMARY KEY (member, name);
ALTER TABLE ONLY public.queuety_records
    ADD CONSTRAINT queuety_records_pkey PRIMARY KEY (name, field);
CREATE INDEX queuety_indexes_order ON public.queuety_indexes USING btree (name, score, member) WHERE (score IS NOT NULL);
