-- What a site would write to read the same tags and hand RA and CF to the job. It gives no advice.
local classes = { n = 1, nlogn = 1, linear = 1, n2 = 1.5, n3 = 1.5, quadratic = 1.5 }

local function read(text, tags)
    for key, value in (text or ""):lower():gmatch("([%w-]+)[:=]%s*([^%s,;]+)") do
        tags[key] = value
    end
    return tags
end

function slurm_job_submit(job)
    local tags = read(job.comment, read(job.environment.SRATIO_TAGS, {}))
    if not (tags.ra or tags.cf or tags.app) then
        return slurm.SUCCESS
    end
    local percent = tonumber((tags.ra or ""):match("^(.*)%%$") or "")
    local ra = percent and percent / 100 or tonumber(tags.ra or "1")
    local cf = classes[tags.cf] or tonumber(tags.cf or "1")
    local work = tonumber((tags.work or "1run"):match("^[%d.e]+") or "")
    if not (ra and cf and work) or ra <= 0 or ra > 1 or cf <= 0 then
        slurm.log_user("bad tags: %s", job.comment)
        return slurm.SUCCESS
    end
    job.environment.SRATIO_RA = tostring(ra)
    job.environment.SRATIO_CF = tostring(cf)
    return slurm.SUCCESS
end

function slurm_job_modify()
    return slurm.SUCCESS
end
