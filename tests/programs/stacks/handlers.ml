(* Exceptions that land in one of several calls of a function. *)
external mark : unit -> unit = "mark" [@@noalloc]

let count = ref 0

(* Only the outermost call has a handler, and it never returns between rounds. *)
let[@inline never] rec walk depth =
  if depth = 0 then raise Exit
  else if depth = 5 then
    for _ = 1 to 10 do
      (try walk 4 with Exit -> ());
      mark ()
    done
  else (walk (depth - 1); incr count)

(* Every other call has one, which passes the exception on. *)
let[@inline never] rec clean_up depth =
  if depth = 0 then raise Not_found
  else if depth mod 2 = 0 then
    try clean_up (depth - 1) with error -> mark (); raise error
  else (clean_up (depth - 1); incr count)

(* Each call catches its own exception, and then goes deeper. *)
let[@inline never] rec deepen depth =
  (try walk 1 with Exit -> mark ());
  if depth > 0 then (deepen (depth - 1); incr count)

let () =
  walk 5;
  for _ = 1 to 3 do
    try clean_up 6 with Not_found -> mark ()
  done;
  deepen 20;
  mark ()
