# shellcheck shell=bash disable=SC2034
# Asks Slurm what a job has on this node. A prolog's variables have no count of shards, and no QOS in most versions.
# A function that fails leaves the cause in `trouble`.

# By Slurm's index of the card: the shards that the job holds, those that the card has, and the cards that it has whole.
held=()
shards_of_card=()
whole=()
partition=
qos=
trouble=

# Sets `answer`. The tries are few and short, since Slurm drains a node whose prolog runs out of time.
ask() {
  local try
  for try in 1 2 3; do
    answer=$(timeout 15 "$@" 2>&1) && return
    ((try == 3)) || sleep 1
  done
  answer=${answer##*$'\n'}
  trouble="'$*' failed: ${answer:-no answer within 15 s}"
  return 1
}

# Before 23.11, a job's record does not tell how many shards its card has, and only slurmd knows.
count_shards_of_cards() {
  local node=$1 line answer card=0
  ask slurmd -G -N "$node" || return
  while IFS= read -r line; do
    [[ $line =~ Gres\ Name=shard\ .*Count=([0-9]+) ]] && shards_of_card[card++]=${BASH_REMATCH[1]}
  done <<<"$answer"
  return 0
}

# Takes a list of resources such as "gpu:a100:3(IDX:0-1,3),nic:1(IDX:0)".
add_whole_cards() {
  local list=,$1 gpus=',gpu:[^(,]*\(IDX:([^)]*)\)(.*)' ranges range card
  while [[ $list =~ $gpus ]]; do
    list=${BASH_REMATCH[2]}
    IFS=, read -ra ranges <<<"${BASH_REMATCH[1]}"
    for range in "${ranges[@]}"; do
      [[ $range =~ ^[0-9]{1,3}(-[0-9]{1,3})?$ ]] || continue
      for ((card = 10#${range%-*}; card <= 10#${range#*-}; ++card)); do whole[card]=1; done
    done
  done
}

# Takes such a list with "shard:a100:2(IDX:1)" or, from 23.11 on, "shard:a100:2(0/8,2/8)".
add_shards() {
  local list=,$1 shards=',shard:([^(,]*:)?([0-9]+)\(([^)]*)\)(.*)' pair card
  while [[ $list =~ $shards ]]; do
    local count=${BASH_REMATCH[2]} detail=${BASH_REMATCH[3]}
    list=${BASH_REMATCH[4]}
    if ((10#$count == 0)); then
      continue # a job that names no type is listed with each type that the node has
    elif [[ $detail =~ ^IDX:([0-9]+)$ ]]; then
      card=$((10#${BASH_REMATCH[1]}))
      held[card]=$((${held[card]-0} + 10#$count))
    elif [[ $detail, =~ ^([0-9]+/[0-9]+,)+$ ]]; then
      card=0
      for pair in ${detail//,/ }; do
        shards_of_card[card]=$((10#${pair#*/}))
        ((10#${pair%/*} == 0)) || held[card]=$((${held[card]-0} + 10#${pair%/*}))
        ((++card))
      done
    else
      trouble="cannot tell from '$1' which cards the job's shards are on"
      return 1
    fi
  done
  return 0
}

names_node() {
  local list=$1 node=$2
  [[ $list != *[,[]* ]] || list=$(timeout 15 scontrol show hostnames "$list")
  [[ $'\n'$list$'\n' == *$'\n'"$node"$'\n'* ]]
}

# Reads the output of `scontrol --details show job`.
# That lists all tasks of an array under the id of one, and all components of a heterogeneous job under the first's.
# The patterns hold from the start of a line, since names and comments are the user's text.
read_allocation() {
  local job=$1 node=$2 listing=$3 line is_ours=false its_partition='' its_qos='' card
  local heading='^JobId=([0-9]+) (HetJobId=([0-9]+) )?' nodes='^ +Nodes=([[:alnum:]][^ ]*) CPU_IDs=.* GRES=([^ ]+)'
  while IFS= read -r line; do
    if [[ $line =~ $heading ]]; then
      is_ours=false
      [[ ${BASH_REMATCH[3]:-${BASH_REMATCH[1]}} == "$job" ]] && is_ours=true
    elif ! $is_ours; then
      continue
    elif [[ $line =~ ^\ +MinCPUsNode= ]]; then
      is_ours=false # the command line follows, which may have line breaks
    elif [[ $line =~ ^\ +Priority=.*\ QOS=([^ ]+) ]]; then
      its_qos=${BASH_REMATCH[1]}
    elif [[ $line =~ ^\ +Partition=([^ ]+) ]]; then
      its_partition=${BASH_REMATCH[1]}
    elif [[ $line =~ $nodes ]]; then
      local resources=${BASH_REMATCH[2]}
      names_node "${BASH_REMATCH[1]}" "$node" || continue
      add_whole_cards "$resources"
      add_shards "$resources" || return
      [[ -n $partition || ${#held[@]} == 0 ]] || partition=$its_partition qos=$its_qos
    fi
  done <<<"$listing"

  ((${#held[@]} == 0 || ${#shards_of_card[@]} > 0)) || count_shards_of_cards "$node" || return
  for card in "${!held[@]}"; do
    ((${shards_of_card[card]-0} > 0)) || { trouble="Slurm does not tell how many shards card $card has" && return 1; }
  done
}
